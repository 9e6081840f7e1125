//! One allow-list, whichever way a setting arrives.

use postgres::{Config, NoTls};

use super::{PETS, PETS_GRANTS, refused};
use crate::harness::*;

const FORBIDDEN: [(&str, &str); 11] = [
    ("standard_conforming_strings", "off"),
    ("client_encoding", "SJIS"),
    ("backslash_quote", "on"),
    ("statement_timeout", "0"),
    ("statement_timeout", "1h"),
    ("lock_timeout", "0"),
    ("role", "x"),
    ("session_replication_role", "replica"),
    ("search_path", "basalt"),
    ("basalt.rows", "0"),
    ("app.tenant_id", "7"),
];

#[test]
fn a_forbidden_setting_is_refused_by_name() {
    let stack = Stack::serving(PETS, PETS_GRANTS);
    let mut wire = stack.wire();
    for (name, value) in FORBIDDEN {
        let mut config: Config = stack.wire_url().parse().unwrap();
        let at_login = config
            .options(&format!("-c {name}={value}"))
            .connect(NoTls)
            .err()
            .unwrap();
        let as_parameter = wire
            .query(
                &format!("SELECT set_config('{name}', $1, false)"),
                &[&value],
            )
            .unwrap_err();
        for failure in [
            refused(
                &mut wire,
                &format!("SET {name} = '{value}'"),
                "STATEMENT_NOT_ALLOWED",
            ),
            refused(
                &mut wire,
                &format!(
                    "SELECT set_config('{}', '{value}', false)",
                    name.to_uppercase()
                ),
                "STATEMENT_NOT_ALLOWED",
            ),
            at_login.into(),
            as_parameter.into(),
        ] {
            assert!(failure.message.contains(name), "{name}: {failure:?}");
        }
    }
    for sql in [
        "SET NAMES 'GBK'",
        "SET ROLE NONE",
        "SET SESSION AUTHORIZATION DEFAULT",
        "SET TRANSACTION SNAPSHOT 'x'",
        "RESET role",
    ] {
        refused(&mut wire, sql, "STATEMENT_NOT_ALLOWED");
    }
    // The engine could not tell what these would set, or whether they would run.
    for sql in [
        "SELECT set_config('ro' || 'le', 'x', false)",
        "SELECT set_config('jit', name, false) FROM pets",
        "SELECT set_config('jit', 'off', false) WHERE false",
        "SELECT set_config('jit', 'off', false), generate_series(1, 0)",
        "SELECT CASE WHEN false THEN set_config('jit', 'off', false) END",
        "SELECT set_config('statement_timeout', '0.5s'::char(1), false)",
    ] {
        refused(&mut wire, sql, "FUNCTION_NOT_ALLOWED");
    }
    assert_eq!(wire.value("SHOW statement_timeout"), "30s");
}

#[test]
fn what_drivers_set_is_allowed() {
    let stack = Stack::serving(PETS, PETS_GRANTS);
    let mut wire = stack.wire();
    wire.run(
        "SET client_encoding = 'utf-8'; SET extra_float_digits = 3; SET DateStyle = ISO, DMY; SET TIME ZONE INTERVAL '2' HOUR;
         SET SESSION search_path TO \"public\"; SET standard_conforming_strings = on; SET statement_timeout = 750;
         SET SESSION CHARACTERISTICS AS TRANSACTION ISOLATION LEVEL READ COMMITTED; SET default_transaction_read_only TO DEFAULT",
    );
    assert_eq!(
        wire.value(
            "SELECT current_setting('statement_timeout'), set_config('TimeZone', 'UTC', false)"
        ),
        "750ms|UTC"
    );
    wire.run("SELECT pg_advisory_unlock_all(); CLOSE ALL; UNLISTEN *; RESET ALL;");
    assert_eq!(wire.value("SHOW statement_timeout"), "30s");
}
