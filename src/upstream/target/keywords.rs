//! libpq's keywords, their variables and the values that they take. A keyword that asks for a
//! protection which we cannot give is refused, never ignored.

use super::{Settings, TargetError};

pub struct Keyword {
    pub name: &'static str,
    pub variable: Option<&'static str>,
    takes: Takes,
}

enum Takes {
    Text,
    Integer,
    OneOf(&'static [&'static str]),
    Nothing,
}

use Takes::{Integer, Nothing, OneOf, Text};

const fn keyword(name: &'static str, variable: &'static str, takes: Takes) -> Keyword {
    let variable = if variable.is_empty() {
        None
    } else {
        Some(variable)
    };
    Keyword {
        name,
        variable,
        takes,
    }
}

const SSL_MODES: &[&str] = &[
    "disable",
    "allow",
    "prefer",
    "require",
    "verify-ca",
    "verify-full",
];
const SESSION_KINDS: &[&str] = &["any", "read-write", "read-only", "primary", "standby"];
const TLS_VERSIONS: &[&str] = &["TLSv1", "TLSv1.1", "TLSv1.2", "TLSv1.3"];
const LOGIN_METHODS: &[&str] = &[
    "none",
    "password",
    "md5",
    "scram-sha-256",
    "gss",
    "sspi",
    "oauth",
];

#[rustfmt::skip]
pub const ALL: &[Keyword] = &[
    keyword("host", "PGHOST", Text),
    keyword("hostaddr", "PGHOSTADDR", Text),
    keyword("port", "PGPORT", Text),
    keyword("dbname", "PGDATABASE", Text),
    keyword("user", "PGUSER", Text),
    keyword("password", "PGPASSWORD", Text),
    keyword("passfile", "PGPASSFILE", Text),
    keyword("service", "PGSERVICE", Text),
    keyword("options", "PGOPTIONS", Text),
    keyword("application_name", "PGAPPNAME", Text),
    keyword("fallback_application_name", "", Text),
    keyword("connect_timeout", "PGCONNECT_TIMEOUT", Integer),
    keyword("keepalives", "", Integer),
    keyword("keepalives_idle", "", Integer),
    keyword("keepalives_interval", "", Integer),
    keyword("keepalives_count", "", Integer),
    keyword("tcp_user_timeout", "", Integer),
    keyword("target_session_attrs", "PGTARGETSESSIONATTRS", OneOf(SESSION_KINDS)),
    keyword("load_balance_hosts", "PGLOADBALANCEHOSTS", OneOf(&["disable", "random"])),
    keyword("require_auth", "PGREQUIREAUTH", Text),
    keyword("requirepeer", "PGREQUIREPEER", Text),
    keyword("channel_binding", "PGCHANNELBINDING", OneOf(&["disable", "prefer", "require"])),
    keyword("sslmode", "PGSSLMODE", OneOf(SSL_MODES)),
    keyword("sslnegotiation", "PGSSLNEGOTIATION", OneOf(&["postgres", "direct"])),
    keyword("sslrootcert", "PGSSLROOTCERT", Text),
    keyword("sslcrl", "PGSSLCRL", Text),
    keyword("sslcert", "PGSSLCERT", Text),
    keyword("sslkey", "PGSSLKEY", Text),
    keyword("sslcertmode", "PGSSLCERTMODE", OneOf(&["disable", "allow"])),
    keyword("sslsni", "PGSSLSNI", OneOf(&["0", "1"])),
    keyword("ssl_min_protocol_version", "PGSSLMINPROTOCOLVERSION", OneOf(TLS_VERSIONS)),
    keyword("ssl_max_protocol_version", "PGSSLMAXPROTOCOLVERSION", OneOf(&["TLSv1.2", "TLSv1.3"])),
    // These change nothing here: text is UTF-8, the protocol is 3.0, and there is no GSSAPI.
    keyword("client_encoding", "", Text),
    keyword("min_protocol_version", "PGMINPROTOCOLVERSION", OneOf(&["3.0"])),
    keyword("max_protocol_version", "PGMAXPROTOCOLVERSION", OneOf(&["3.0", "3.2", "latest"])),
    keyword("gssencmode", "PGGSSENCMODE", OneOf(&["disable", "prefer"])),
    keyword("gssdelegation", "", Text),
    keyword("gsslib", "", Text),
    keyword("krbsrvname", "", Text),
    keyword("sslcompression", "", Text),
    keyword("sslcrldir", "PGSSLCRLDIR", Nothing),
    keyword("sslpassword", "", Nothing),
    keyword("replication", "", Nothing),
];

pub fn find(name: &str) -> Option<&'static Keyword> {
    ALL.iter().find(|keyword| keyword.name == name)
}

pub fn variable(name: &str) -> Option<&'static str> {
    find(name)?.variable
}

pub fn requires_tls(settings: &Settings) -> bool {
    let mode = settings.get("sslmode").map(String::as_str);
    matches!(mode, Some("require" | "verify-ca" | "verify-full"))
}

/// Checks each value and the combinations that libpq refuses.
pub fn check(settings: &mut Settings) -> Result<(), TargetError> {
    for Keyword { name, takes, .. } in ALL {
        let Some(value) = settings.get(name) else {
            continue;
        };
        let complaint = match takes {
            Integer if value.parse::<i32>().is_err() => "must be a whole number".to_owned(),
            OneOf(values) if !values.contains(&value.as_str()) => {
                format!("must be one of {}", values.join(", "))
            }
            Nothing => "is not supported".to_owned(),
            _ if value.contains('\0') => "contains a NUL".to_owned(),
            _ => continue,
        };
        return Err(TargetError::new(format!("{name} {complaint}")));
    }
    if settings
        .get("sslrootcert")
        .is_some_and(|roots| roots == "system")
        && settings
            .entry("sslmode")
            .or_insert("verify-full".to_owned())
            != "verify-full"
    {
        return Err(TargetError::new(
            "sslrootcert=system needs sslmode=verify-full",
        ));
    }
    if settings
        .get("sslnegotiation")
        .is_some_and(|way| way == "direct")
        && !requires_tls(settings)
    {
        return Err(TargetError::new(
            "sslnegotiation=direct needs sslmode=require or stricter",
        ));
    }
    settings
        .get("require_auth")
        .map_or(Ok(()), |list| check_login_methods(list))
}

fn check_login_methods(list: &str) -> Result<(), TargetError> {
    let prefix = if list.starts_with('!') { "!" } else { "" };
    let known = |entry: &str| {
        entry
            .strip_prefix(prefix)
            .is_some_and(|name| LOGIN_METHODS.contains(&name))
    };
    if list.split(',').all(known) {
        return Ok(());
    }
    let methods = LOGIN_METHODS.join(", ");
    Err(TargetError::new(format!(
        "require_auth takes {methods}, either all with a ! or none"
    )))
}
