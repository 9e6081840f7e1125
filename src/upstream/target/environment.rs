//! What libpq adds to a connection string: a service, then variables, then files in the home folder.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::{Endpoint, Settings, Target, TargetError, default_socket_folder, keywords, syntax};

type Variables<'a> = &'a dyn Fn(&str) -> Option<String>;

const FILES: [(&str, &str); 4] = [
    ("sslrootcert", "root.crt"),
    ("sslcrl", "root.crl"),
    ("sslcert", "postgresql.crt"),
    ("sslkey", "postgresql.key"),
];

pub fn resolve(text: &str, variable: Variables<'_>) -> Result<Target, TargetError> {
    let in_home = |name: &str| variable("HOME").map(|home| Path::new(&home).join(name));
    let mut settings = syntax::parse(text)?;
    if let Some(service) = settings
        .get("service")
        .cloned()
        .or_else(|| variable("PGSERVICE"))
    {
        let own = variable("PGSERVICEFILE")
            .map(PathBuf::from)
            .or_else(|| in_home(".pg_service.conf"));
        let shared =
            variable("PGSYSCONFDIR").map(|folder| Path::new(&folder).join("pg_service.conf"));
        for (keyword, value) in read_service(&service, own.into_iter().chain(shared))? {
            settings.entry(keyword).or_insert(value);
        }
    }
    for keyword in keywords::ALL {
        if let Some(value) = keyword.variable.and_then(variable) {
            settings.entry(keyword.name).or_insert(value);
        }
    }
    settings.retain(|keyword, value| *keyword != "service" && !value.is_empty());
    for (keyword, name) in FILES {
        let usual = in_home(&format!(".postgresql/{name}")).filter(|path| path.exists());
        let path = settings.get(keyword).map(PathBuf::from).or(usual);
        // The engine will not run in this working folder.
        let absolute = path
            .filter(|path| path != "system")
            .and_then(|path| std::path::absolute(path).ok());
        settings.extend(absolute.map(|path| (keyword, path.to_string_lossy().into_owned())));
    }
    let passfile = settings
        .remove("passfile")
        .map(PathBuf::from)
        .or_else(|| in_home(".pgpass"));
    let target = Target::build(settings)?;
    let filed = passfile
        .filter(|_| target.password().is_none())
        .and_then(|path| read_password(&path, &target));
    Ok(filed.map_or_else(
        || target.clone(),
        |password| target.with("password", &password),
    ))
}

pub fn system_user() -> Result<String, TargetError> {
    let user = nix::unistd::User::from_uid(nix::unistd::geteuid())
        .ok()
        .flatten();
    user.map(|user| user.name)
        .ok_or_else(|| TargetError::new("it names no user"))
}

fn read_service(name: &str, files: impl Iterator<Item = PathBuf>) -> Result<Settings, TargetError> {
    let heading = format!("[{name}]");
    for text in files.filter_map(|path| std::fs::read_to_string(path).ok()) {
        let mut lines = lines(&text)
            .map(str::trim)
            .filter(|line| !line.is_empty() && !line.starts_with('#'));
        if !lines.any(|line| line == heading) {
            continue;
        }
        let mut settings = Settings::new();
        for line in lines.take_while(|line| !line.starts_with('[')) {
            let (keyword, value) = (line.split_once('='))
                .ok_or_else(|| TargetError::new("a line of the service file has no ="))?;
            syntax::set(&mut settings, keyword.trim(), value.to_owned(), false)?;
        }
        return Ok(settings);
    }
    Err(TargetError::new(format!(
        "no service file defines the service {name}"
    )))
}

fn read_password(path: &Path, target: &Target) -> Option<String> {
    if std::fs::metadata(path).ok()?.permissions().mode() & 0o077 != 0 {
        tracing::warn!(
            "{} is ignored, because others can read it: chmod 600 it",
            path.display()
        );
        return None;
    }
    let text = std::fs::read_to_string(path).ok()?;
    target
        .endpoints
        .iter()
        .find_map(|Endpoint { host, port, .. }| {
            let host = if host == default_socket_folder() {
                "localhost"
            } else {
                host
            };
            let wanted = [host, &port.to_string(), target.database(), target.user()];
            lines(&text)
                .filter(|line| !line.starts_with('#'))
                .find_map(|line| password_on(line, wanted))
        })
}

/// A line is `host:port:database:user:password`, where `*` matches anything.
fn password_on(mut line: &str, wanted: [&str; 4]) -> Option<String> {
    for wanted in wanted {
        let (field, rest) = take_field(line);
        if field != wanted && !line.starts_with("*:") {
            return None;
        }
        line = rest?;
    }
    Some(take_field(line).0)
}

fn take_field(text: &str) -> (String, Option<&str>) {
    let mut characters = text.chars();
    let mut field = String::new();
    while let Some(character) = characters.next() {
        match character {
            ':' => return (field, Some(characters.as_str())),
            '\\' => field.push(characters.next().unwrap_or('\\')),
            _ => field.push(character),
        }
    }
    (field, None)
}

fn lines(text: &str) -> std::str::Lines<'_> {
    text.trim_start_matches('\u{feff}').lines()
}
