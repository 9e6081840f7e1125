//! Which functions a statement may call.
//!
//! The rules do not know argument types, so a name is allowed only if every function that it could
//! mean is.

use foldhash::{HashMap, HashSet};
use serde::Deserialize;

use super::SearchPath;

/// The engine calls these schemas' functions itself; an agent's statement never does.
pub const GUARD_SCHEMAS: [&str; 2] = ["basalt", "basalt_guard"];

/// Volatile, but they change nothing that outlasts the statement and run no SQL text.
const VETTED_BUILT_INS: &[&str] = &[
    "array_sample",
    "array_shuffle",
    "clock_timestamp",
    "current_query",
    "currval",
    "gen_random_uuid",
    "pg_blocking_pids",
    "pg_collation_actual_version",
    "pg_current_wal_flush_lsn",
    "pg_current_wal_insert_lsn",
    "pg_current_wal_lsn",
    "pg_database_collation_actual_version",
    "pg_database_size",
    "pg_indexes_size",
    "pg_is_in_recovery",
    "pg_jit_available",
    "pg_last_wal_receive_lsn",
    "pg_last_wal_replay_lsn",
    "pg_last_xact_replay_timestamp",
    "pg_partition_ancestors",
    "pg_partition_tree",
    "pg_relation_size",
    "pg_sequence_last_value",
    "pg_table_size",
    "pg_tablespace_size",
    "pg_total_relation_size",
    "pg_xact_commit_timestamp",
    "pg_xact_status",
    "random",
    "random_normal",
    "timeofday",
    // Behind AT TIME ZONE. One of its forms is volatile in Postgres 14.
    "timezone",
    "txid_status",
    "uuidv4",
    "uuidv7",
];

/// The same, in the extensions that come with Postgres.
const VETTED_IN_EXTENSIONS: &[(&str, &str)] = &[
    ("pgcrypto", "gen_random_bytes"),
    ("pgcrypto", "gen_random_uuid"),
    ("pgcrypto", "gen_salt"),
    ("pgcrypto", "pgp_pub_encrypt"),
    ("pgcrypto", "pgp_pub_encrypt_bytea"),
    ("pgcrypto", "pgp_sym_encrypt"),
    ("pgcrypto", "pgp_sym_encrypt_bytea"),
    ("uuid-ossp", "uuid_generate_v1"),
    ("uuid-ossp", "uuid_generate_v1mc"),
    ("uuid-ossp", "uuid_generate_v4"),
];

/// Whatever their declared volatility, these run SQL or read tables that the rules never saw.
const DENIED: &[&str] = &[
    "connectby",
    "crosstab",
    "crosstab2",
    "crosstab3",
    "crosstab4",
    "ts_rewrite",
    "ts_stat",
    "xpath_table",
];
const DENIED_PREFIXES: &[&str] = &[
    "cursor_to_xml",
    "database_to_xml",
    "dblink",
    "query_to_xml",
    "schema_to_xml",
    "table_to_xml",
];

#[derive(Debug, Deserialize)]
pub struct Function {
    schema: String,
    name: String,
    /// Immutable or stable, and not SECURITY DEFINER.
    harmless: bool,
    aggregate: bool,
    /// Takes one argument, so `value.name` calls it.
    unary: bool,
    /// Its extension, or `pg_catalog` if it is built in.
    origin: Option<String>,
}

/// What is true of at least one of the functions that a name could mean.
#[derive(Clone, Copy, Debug, Default)]
pub struct Standing {
    pub known: bool,
    pub forbidden: bool,
    pub aggregate: bool,
}

pub struct Functions {
    by_name: HashMap<String, Vec<Function>>,
    allowed: HashSet<String>,
}

impl Functions {
    pub fn new(
        functions: Vec<Function>,
        allowed: &HashSet<String>,
        role_path: &SearchPath,
    ) -> Self {
        // No session can put the guard on its path, so its `sign` does not spoil Postgres's.
        let on_path = role_path.schemas().unwrap_or_default();
        let mut by_name = HashMap::<_, Vec<_>>::default();
        for function in functions {
            if !GUARD_SCHEMAS.contains(&&*function.schema) || on_path.contains(&function.schema) {
                by_name
                    .entry(function.name.clone())
                    .or_default()
                    .push(function);
            }
        }
        Self {
            by_name,
            allowed: allowed.clone(),
        }
    }

    /// For `name(…)` or `schema.name(…)`.
    pub fn called(&self, schema: Option<&str>, name: &str) -> Standing {
        let mut standing =
            self.standing(name, |function| schema.is_none_or(|s| s == function.schema));
        standing.forbidden |= schema.is_some_and(|schema| GUARD_SCHEMAS.contains(&schema))
            || (!standing.known && is_denied(name));
        standing
    }

    /// For `value.name`, which calls `name(value)` if the value has no such field.
    pub fn as_attribute(&self, name: &str) -> Standing {
        self.standing(name, |function| function.unary)
    }

    fn standing(&self, name: &str, could_mean: impl Fn(&Function) -> bool) -> Standing {
        let candidates = self
            .by_name
            .get(name)
            .into_iter()
            .flatten()
            .filter(|f| could_mean(f));
        candidates.fold(Standing::default(), |so_far, function| Standing {
            known: true,
            forbidden: so_far.forbidden || !self.permits(function),
            aggregate: so_far.aggregate || function.aggregate,
        })
    }

    fn permits(&self, function: &Function) -> bool {
        let Function { schema, name, .. } = function;
        let vetted = || match function.origin.as_deref() {
            Some("pg_catalog") => VETTED_BUILT_INS.contains(&&**name),
            Some(extension) => VETTED_IN_EXTENSIONS.contains(&(extension, name)),
            None => false,
        };
        !GUARD_SCHEMAS.contains(&&**schema)
            && ((function.harmless && !is_denied(name)) || vetted() || self.allowed.contains(name))
    }

    /// Whether the name can only mean a function that comes with Postgres.
    pub fn is_built_in(&self, schema: Option<&str>, name: &str) -> bool {
        match schema {
            Some(schema) => schema == "pg_catalog",
            None => self
                .by_name
                .get(name)
                .into_iter()
                .flatten()
                .all(|f| f.schema == "pg_catalog"),
        }
    }
}

fn is_denied(name: &str) -> bool {
    DENIED.contains(&name)
        || DENIED_PREFIXES
            .iter()
            .any(|prefix| name.starts_with(prefix))
}
