//! The two ways to write a connection string. libpq's URLs are not the web's: they may list several
//! hosts, and `+` is not a space.

use std::fmt::Write;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use super::{Settings, TargetError, keywords};

pub const BAD_PORT: &str =
    "the port is not a number from 1 to 65535 (in a URL, write a / in the password as %2F)";

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~');

pub fn parse(text: &str) -> Result<Settings, TargetError> {
    let trimmed = text.trim();
    match trimmed
        .strip_prefix("postgresql://")
        .or(trimmed.strip_prefix("postgres://"))
    {
        Some(rest) => parse_url(rest),
        None => parse_list(text),
    }
}

fn parse_url(text: &str) -> Result<Settings, TargetError> {
    let (login, text) = match text.find(['@', '/']) {
        Some(end) if text[end..].starts_with('@') => (&text[..end], &text[end + 1..]),
        _ => ("", text),
    };
    let (text, query) = text.split_once('?').unwrap_or((text, ""));
    // libpq would take the rest of the password for a host or a database, and print it.
    if text.contains('@') {
        return Err(TargetError::new(
            "in a URL's user or password, write @ as %40 and / as %2F",
        ));
    }
    let (user, password) = login.split_once(':').unwrap_or((login, ""));
    let (servers, database) = text.split_once('/').unwrap_or((text, ""));
    let servers: Vec<_> = servers
        .split(',')
        .map(split_server)
        .collect::<Result<_, _>>()?;
    let (hosts, ports): (Vec<_>, Vec<_>) = servers.into_iter().unzip();
    let (hosts, ports) = (hosts.join(","), ports.join(","));

    let mut settings = Settings::new();
    let given = [
        ("user", user),
        ("password", password),
        ("host", &hosts),
        ("port", &ports),
        ("dbname", database),
    ];
    for (keyword, value) in given.into_iter().filter(|part| !part.1.is_empty()) {
        settings.insert(keyword, decode(value)?);
    }
    let mut may_be_password = query.contains('@');
    for pair in query.split('&').filter(|pair| !pair.is_empty()) {
        let (name, value) = (pair.split_once('='))
            .ok_or_else(|| TargetError::new("a parameter after the ? has no ="))?;
        match (decode(name)?.as_str(), decode(value)?) {
            ("ssl", value) if value == "true" => {
                drop(settings.insert("sslmode", "require".to_owned()));
            }
            (name, value) => set(&mut settings, name, value, may_be_password)?,
        }
        may_be_password |= name == "password";
    }
    Ok(settings)
}

fn split_server(server: &str) -> Result<(&str, &str), TargetError> {
    let Some(bracketed) = server.strip_prefix('[') else {
        return Ok(server.split_once(':').unwrap_or((server, "")));
    };
    match bracketed.split_once(']') {
        Some((host, "")) => Ok((host, "")),
        Some((host, port)) if port.starts_with(':') => Ok((host, &port[1..])),
        _ => Err(TargetError::new(
            "write an IPv6 address as [ADDRESS] or [ADDRESS]:PORT",
        )),
    }
}

fn decode(text: &str) -> Result<String, TargetError> {
    let is_escape = |rest: &str| rest.bytes().take(2).filter(u8::is_ascii_hexdigit).count() == 2;
    if !text.split('%').skip(1).all(is_escape) {
        return Err(TargetError::new("in a URL, write % as %25"));
    }
    let decoded = percent_decode_str(text).decode_utf8();
    Ok(decoded
        .map_err(|_| TargetError::new("a % escape is not UTF-8"))?
        .into_owned())
}

fn parse_list(mut text: &str) -> Result<Settings, TargetError> {
    let mut settings = Settings::new();
    while !text.trim().is_empty() {
        let Some((name, rest)) = text.split_once('=').filter(|(name, _)| !name.contains(':'))
        else {
            return Err(TargetError::new(
                "expected postgres://USER:PASSWORD@HOST:PORT/DATABASE or keyword=value pairs",
            ));
        };
        let (value, rest) = take_value(rest.trim_start())?;
        let may_be_password = settings.contains_key("password");
        set(&mut settings, name.trim(), value, may_be_password)?;
        text = rest;
    }
    Ok(settings)
}

/// A value ends at white space, or at its closing quote. A backslash protects the next character.
fn take_value(text: &str) -> Result<(String, &str), TargetError> {
    let inside_quotes = text.strip_prefix('\'');
    let mut characters = inside_quotes.unwrap_or(text).chars();
    let mut value = String::new();
    loop {
        match (characters.next(), inside_quotes) {
            (None, Some(_)) => return Err(TargetError::new("a quote is not closed")),
            (None, None) | (Some('\''), Some(_)) => break,
            (Some(character), None) if character.is_ascii_whitespace() => break,
            (Some('\\'), _) => value.extend(characters.next()),
            (Some(character), _) => value.push(character),
        }
    }
    Ok((value, characters.as_str()))
}

/// An unknown keyword is named, unless it may be the tail of a password that lacked its quotes.
pub fn set(
    settings: &mut Settings,
    name: &str,
    value: String,
    may_be_password: bool,
) -> Result<(), TargetError> {
    let is_word = name
        .bytes()
        .all(|byte| byte.is_ascii_alphabetic() || byte == b'_');
    match keywords::find(name) {
        Some(keyword) => drop(settings.insert(keyword.name, value)),
        None if may_be_password || !is_word => {
            return Err(TargetError::new(
                "a keyword is unknown, or the password needs quoting",
            ));
        }
        None => return Err(TargetError::new(format!("the keyword {name} is unknown"))),
    }
    Ok(())
}

/// The usual form wherever it can say the same, since not every driver reads `?host=`.
pub fn url(settings: &Settings) -> String {
    let mut rest = settings.clone();
    let mut take = |keyword| rest.remove(keyword).map(|value| encode(&value));
    let mut url = format!("postgresql://{}", take("user").unwrap_or_default());
    url.extend(take("password").map(|password| format!(":{password}")));
    url.push('@');
    let database = take("dbname").unwrap_or_default();
    let has_port_list = settings.get("port").is_some_and(|port| port.contains(','));
    if let Some(host) = settings
        .get("host")
        .filter(|host| !host.contains(',') && !has_port_list)
    {
        let encoded = take("host").unwrap_or_default();
        let is_ipv6 = host.parse::<std::net::Ipv6Addr>().is_ok();
        let written = if is_ipv6 {
            format!("[{host}]")
        } else {
            encoded
        };
        url.push_str(&written);
        url.extend(take("port").map(|port| format!(":{port}")));
    }
    let _ = write!(url, "/{database}");
    for (index, (keyword, value)) in rest.iter().enumerate() {
        let separator = if index == 0 { '?' } else { '&' };
        let _ = write!(url, "{separator}{keyword}={}", encode(value));
    }
    url
}

fn encode(text: &str) -> String {
    utf8_percent_encode(text, RESERVED).to_string()
}
