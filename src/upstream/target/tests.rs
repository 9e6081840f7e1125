#![allow(clippy::unwrap_used)]

use std::os::unix::fs::PermissionsExt;

use super::*;

fn resolve(text: &str, variables: &[(&str, &str)]) -> Target {
    let variable = |name: &str| {
        variables
            .iter()
            .find(|pair| pair.0 == name)
            .map(|pair| pair.1.to_owned())
    };
    environment::resolve(text, &variable).unwrap()
}

#[test]
fn both_forms_say_the_same() {
    for (url, list) in [
        (
            "postgres://bot:a%23b@localhost/d",
            "user=bot password=a#b host=localhost dbname=d",
        ),
        (
            "postgresql://bot:a+b%20c?@h:1",
            r"user = bot password='a+b c?' host=h port=1",
        ),
        (
            "postgres://u:it's%5C@[::1]:6/d",
            r"user=u password='it\'s\\' host=::1 port=6 dbname=d",
        ),
        ("postgres://u@%2Frun%2Fpg/d", "user=u host=/run/pg dbname=d"),
        (
            "postgres:///d?host=/run/pg&user=u",
            "user=u host=/run/pg dbname=d",
        ),
        (
            "postgres://u@a:1,b:2/d?ssl=true",
            "user=u host=a,b port=1,2 dbname=d sslmode=require",
        ),
        (
            "postgres://u@h?sslrootcert=system",
            "user=u host=h sslrootcert=system sslmode=verify-full",
        ),
    ] {
        let target = Target::parse(url).unwrap();
        assert_eq!(
            target.settings,
            Target::parse(list).unwrap().settings,
            "{url}"
        );
        assert_eq!(Target::parse(target.url().expose_secret()).unwrap(), target);
    }
}

#[test]
fn no_complaint_shows_a_password() {
    for text in [
        "postgres://u:hunter/two@h/d",
        "postgres://u:12/hunter@h/d",
        "postgres://u:12/a?hunter=b@h/d",
        "postgres://u:one@hunter@h/d",
        "postgres://u:hunter%zz@h/d",
        "postgres://u:hunter",
        "postgres://h?password=a&hunter=b",
        "mysql://u:hunter@h/d?a=b",
        "password=one hunter=two",
        "password=one hunter",
        "password='hunter",
        "sslmode=hunter",
    ] {
        let complaint = Target::parse(text).unwrap_err().to_string();
        assert!(!complaint.contains("hunter"), "{complaint}");
    }
    let target = Target::parse("postgres://u:hunter@h/d").unwrap();
    assert_eq!(format!("{target} {target:?}"), "u@h:5432/d u@h:5432/d");
}

#[test]
fn a_misspelt_or_unkeepable_keyword_is_named() {
    for (text, named) in [
        ("postgres://u:p@h/d?sslmod=require", "sslmod"),
        ("host=h gssencmode=require", "gssencmode"),
        ("host=h sslrootcert=system sslmode=require", "verify-full"),
        ("host=h sslnegotiation=direct", "sslmode"),
        ("host=h require_auth=md5,!none", "require_auth"),
        ("host=a,b,c port=1,2", "port"),
    ] {
        assert!(
            Target::parse(text).unwrap_err().to_string().contains(named),
            "{text}"
        );
    }
}

#[test]
fn the_string_beats_the_service_which_beats_the_variables() {
    let home = tempfile::tempdir().unwrap();
    let services = "[other]\nport=1\n\n[crm]\r\n# note\nhost=filed\nport=7\n[last]\ndbname=no\n";
    std::fs::write(home.path().join(".pg_service.conf"), services).unwrap();
    let variables = [
        ("HOME", home.path().to_str().unwrap()),
        ("PGPORT", "9"),
        ("PGUSER", "me"),
    ];
    assert_eq!(
        resolve("service=crm host=given", &variables).to_string(),
        "me@given:7/me"
    );
    let roots = resolve("sslrootcert=ca.pem", &variables);
    assert!(Path::new(roots.get("sslrootcert").unwrap()).is_absolute());
}

#[test]
fn the_password_file_counts_only_when_it_is_private() {
    let home = tempfile::tempdir().unwrap();
    let path = home.path().join(".pgpass");
    std::fs::write(
        &path,
        "h:1:*:u:other\nh:5432:*:u:a\\:b\\\\\r\n*:*:*:*:last\n",
    )
    .unwrap();
    let variables = [("HOME", home.path().to_str().unwrap())];
    for (mode, text, password) in [
        (0o600, "postgres://u@h/d", Some(r"a:b\")),
        (0o600, "postgres://v@h/d", Some("last")),
        (0o600, "postgres://u:given@h/d", Some("given")),
        (0o644, "postgres://u@h/d", None),
    ] {
        std::fs::set_permissions(&path, std::fs::Permissions::from_mode(mode)).unwrap();
        assert_eq!(resolve(text, &variables).password(), password);
    }
}

#[test]
fn an_agents_login_keeps_only_what_routes() {
    let supabase =
        Target::parse("postgres://postgres.abc:p@aws-0-eu.pooler.supabase.com:6543/postgres")
            .unwrap();
    assert_eq!(supabase.for_role("bot", "q").user(), "bot.abc");
    assert!(supabase.looks_like_transaction_pooler());
    let own = Target::parse("host=h user=a.b sslcert=c options='-c role=x endpoint=ep-1'").unwrap();
    assert_eq!(
        own.for_role("bot", "q").url().expose_secret(),
        "postgresql://bot:q@h/a.b?options=endpoint%3Dep-1"
    );
}

#[test]
fn whatever_parses_survives_its_own_url() {
    let pieces = [
        "postgres://",
        "u",
        ":",
        "@",
        "/",
        "?",
        "&",
        "=",
        ",",
        "[",
        "]",
        "::1",
        "%41",
        "%",
        "5",
        " ",
        "'",
        "\\",
        "é",
        "host=",
        "port=",
        "password=",
        "user=",
        "dbname=",
    ];
    let mut random = fastrand::Rng::with_seed(2);
    let mut parsed = 0;
    for round in 0..20_000 {
        let mut text = ["postgres://u@", "user=u "][round % 2].to_owned();
        text.extend((0..random.usize(..7)).map(|_| pieces[random.usize(..pieces.len())]));
        if let Ok(target) = Target::parse(&text) {
            assert_eq!(
                Target::parse(target.url().expose_secret()).as_ref(),
                Ok(&target),
                "{text}"
            );
            parsed += 1;
        }
    }
    assert!(parsed > 2_000);
}
