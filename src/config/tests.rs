use std::os::unix::fs::PermissionsExt;

use tempfile::TempDir;

use super::*;

const AGENT: &str = "database_url = \"postgresql://basalt_agent_bot:s3cret@db.example.com/my%20shop\"\n\
                     proxy_password = \"a#b\"\n";

fn home_with(settings: &str, agent: &str) -> (TempDir, Home) {
    let folder = TempDir::new().expect("a temporary folder");
    let home = Home::at(folder.path()).expect("a home");
    write_private(&home.settings_file(), settings.as_bytes()).expect("settings are written");
    write_private(&home.agent_file("bot"), agent.as_bytes()).expect("the agent is written");
    (folder, home)
}

fn load(settings: &str, agent: &str) -> Result<Config, String> {
    Config::load(&home_with(settings, agent).1).map_err(|error| error.to_string())
}

#[test]
fn proxy_url_is_encoded_and_reachable() {
    let config = load("listen = \"[::]:7000\"\nallow_plaintext = true", AGENT).expect("it loads");
    let login = config.proxy_login(config.agent(None).expect("the only agent"));
    assert_eq!(
        login.url().expose_secret(),
        "postgresql://bot:a%23b@[::1]:7000/my%20shop"
    );
}

#[test]
fn byte_order_mark_and_crlf_change_nothing() {
    let windows = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let config = load(&windows("pages = \"localhost:9000\"\n"), &windows(AGENT)).expect("it loads");
    assert_eq!(config.origin(), "http://localhost:9000");
    assert_eq!(config.agents, load("", AGENT).expect("it loads").agents);
}

#[test]
fn bad_settings_are_named() {
    for (settings, expected) in [
        ("\nlisen = \"127.0.0.1:1\"", "line 2: unknown field `lisen`"),
        ("listen = \"0.0.0.0:6543\"", "allow_plaintext"),
        ("pages = \"0.0.0.0:8787\"", "pages_origin"),
        ("pages = \"127.0.0.1:6543\"", "are both"),
        ("pages_origin = \"http://example.com\"", "need https"),
        ("pages_origin = \"https://example.com/x\"", "no path"),
        ("pages_origin = \"https://10.0.0.1\"", "host name"),
        ("public_address = \"example.com\"", "HOST:PORT"),
        (
            "[[notices]]\nkind = \"slack\"\nurl = \"http://example.com\"",
            "must be https",
        ),
    ] {
        let error = load(settings, AGENT).expect_err(settings);
        assert!(error.contains(expected), "{settings}: {error}");
    }
}

#[test]
fn errors_show_no_password() {
    for agent in [
        AGENT.replace("shop\"", "shop"),
        AGENT.replace("database_url", "database"),
        AGENT.replace("example.com", "example.com:port"),
    ] {
        let error = load("", &agent).expect_err("it is refused");
        assert!(
            error.contains("line 1") && !error.contains("s3cret"),
            "{error}"
        );
    }
}

#[test]
fn saving_keeps_comments_and_privacy() {
    let (_folder, home) = home_with("# Ours\npages = \"127.0.0.1:9000\"\n", AGENT);
    let before = Config::load(&home).expect("it loads");
    let change = SettingsChange {
        listen: "127.0.0.1:7000".parse().ok(),
        ..SettingsChange::default()
    };
    change.save(&home).expect("settings are saved");
    before.agents["bot"]
        .save(&home)
        .expect("the agent is saved");

    let after = Config::load(&home).expect("it loads again");
    assert_eq!((after.listen.port(), after.pages.port()), (7000, 9000));
    assert_eq!(after.agents, before.agents);
    let text = std::fs::read_to_string(home.settings_file()).expect("the file is there");
    assert!(text.starts_with("# Ours\n"));
    let metadata = home
        .agent_file("bot")
        .metadata()
        .expect("the file is there");
    assert_eq!(metadata.permissions().mode() & 0o777, 0o600);
}
