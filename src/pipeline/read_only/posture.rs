//! What the connected role could do, and `describe_connection`.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::failure::{Code, Failure};
use super::{Reader, cells, database, query, search, table};

const LIFETIME: Duration = Duration::from_mins(1);

/// Membership counts even without INHERIT, since a function could SET ROLE.
const MEASURE: &str = "
    select pg_catalog.json_build_object(
      'database', pg_catalog.current_database(),
      'quotedDatabase', pg_catalog.quote_ident(pg_catalog.current_database()),
      'role', session_user,
      'version', pg_catalog.current_setting('server_version'),
      'replica', pg_catalog.pg_is_in_recovery(),
      'posture', case
        when exists (
          select from pg_catalog.pg_roles
          where pg_catalog.pg_has_role(session_user, oid, 'member') and (
            rolsuper or rolcreaterole or rolreplication or rolname in (
              'pg_read_server_files', 'pg_write_server_files', 'pg_execute_server_program', 'pg_signal_backend'))
        ) then 'administrator'
        when pg_catalog.has_database_privilege(pg_catalog.current_database(), 'create') or exists (
          select from pg_catalog.pg_namespace s
          where s.nspname !~ '^pg_' and s.nspname <> 'information_schema' and (
            pg_catalog.has_schema_privilege(s.oid, 'create') or exists (
              select from pg_catalog.pg_class c
              where c.relnamespace = s.oid and c.relkind in ('r', 'p', 'v', 'f') and (
                pg_catalog.has_any_column_privilege(c.oid, 'insert, update')
                or pg_catalog.has_table_privilege(c.oid, 'delete, truncate'))))
        ) then 'writable'
        else 'read_only' end)";

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
enum Posture {
    ReadOnly,
    Writable,
    Administrator,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Measurement {
    database: String,
    quoted_database: String,
    role: String,
    version: String,
    replica: bool,
    posture: Posture,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NoArgs {}

impl Reader {
    pub async fn describe_connection(&self, _: NoArgs) -> Result<Value, Failure> {
        let measured = self.measure(Duration::ZERO).await?;
        Ok(json!({
            "engine": "PostgreSQL",
            "dialect": "postgres",
            "engineVersion": measured.version,
            "database": measured.database,
            "principal": measured.role,
            "replica": measured.replica,
            "readOnly": {
                "sessionIntent": "read_only",
                "principalPosture": measured.posture,
                // The rules cannot see inside a view or a function that the database defines.
                "statementGuard": "advisory",
            },
            "limits": {
                "defaultRows": query::DEFAULT_ROWS,
                "maxRows": query::MAX_ROWS,
                "maxPayloadBytes": query::PAYLOAD_BYTES,
                "maxTextChars": cells::TEXT_CHARS,
                "maxBinaryBytes": cells::BINARY_BYTES,
                "maxColumns": table::COLUMNS,
                "maxResults": search::MAX_RESULTS,
                "maxConnections": database::CONNECTIONS,
                "queryTimeoutMs": self.database.source.query_timeout.as_millis(),
            },
        }))
    }

    /// Refuses a role that could reach the server's files, programs or other sessions.
    pub(super) async fn require_modest_role(&self) -> Result<(), Failure> {
        if self.measure(LIFETIME).await?.posture != Posture::Administrator {
            return Ok(());
        }
        // The person may have just taken the powers away.
        let measured = self.measure(Duration::ZERO).await?;
        if measured.posture != Posture::Administrator {
            return Ok(());
        }
        let Measurement {
            role,
            quoted_database,
            ..
        } = &*measured;
        let message =
            format!("the role {role} can administer the server, so no query is run with it");
        Err(Failure::new(Code::WriteNotPermitted, message).recovering(format!(
            "Ask the person to connect this server as a role that can only read. To make one: \
             CREATE ROLE basalt_reader LOGIN; GRANT CONNECT ON DATABASE {quoted_database} TO basalt_reader; \
             GRANT USAGE ON SCHEMA public TO basalt_reader; GRANT SELECT ON ALL TABLES IN SCHEMA public TO basalt_reader; \
             then set its password in psql with \\password basalt_reader"
        )))
    }

    async fn measure(&self, max_age: Duration) -> Result<Arc<Measurement>, Failure> {
        self.posture
            .get(max_age, self.database.json(MEASURE, &[]))
            .await
    }
}
