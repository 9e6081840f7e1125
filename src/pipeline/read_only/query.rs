//! `run_query`.

use std::time::{Duration, Instant};

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio_postgres::types::Type;

use super::cells::Column;
use super::failure::{Code, Failure};
use super::{CATALOG_LIFETIME, Reader, check_length, check_range};
use crate::pipeline::check::may_change_with_catalog;
use crate::pipeline::values::{self, Shape};
use crate::rules::{Mode, Script, SearchPath, Statement};
use crate::upstream::{Fields, Message, Param, frames, send};

pub const DEFAULT_ROWS: u32 = 100;
pub const MAX_ROWS: u32 = 1000;
pub const PAYLOAD_BYTES: usize = 512 << 10;
/// Kept free for the fields around the rows.
const SUMMARY_BYTES: usize = 4 << 10;
/// For a column's description, beyond its name: a type's name has at most 63 bytes.
const COLUMN_BYTES: usize = 140;
const SQL_CHARS: usize = 20_000;
const PARAMS: usize = 65_535;
/// More cut cells than this are counted and not listed.
const LISTED_CELLS: usize = 100;

const TYPES: &str = "select pg_catalog.json_object_agg(oid, pg_catalog.json_build_array(typname, typcategory = 'A'))
    from pg_catalog.pg_type where oid = any($1::pg_catalog.oid[])";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct QueryArgs {
    sql: String,
    params: Option<Vec<Value>>,
    max_rows: Option<u32>,
    timeout_ms: Option<u32>,
}

/// All of the answer but its rows.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Summary {
    columns: Vec<Column>,
    row_count: u32,
    truncated: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    truncation_reason: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    hint: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cut_cell_count: Option<usize>,
    /// Row and column, from 0.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    cut_cells: Vec<(u32, usize)>,
    duration_ms: u128,
}

#[derive(Default)]
struct Answer {
    summary: Summary,
    type_oids: Vec<u32>,
    /// JSON arrays, with commas between them.
    rows: Vec<u8>,
    max_rows: u32,
    max_row_bytes: usize,
}

impl Reader {
    /// Gives the answer as JSON text.
    pub async fn run_query(&self, args: QueryArgs) -> Result<String, Failure> {
        check_length("sql", Some(&args.sql), 1..=SQL_CHARS)?;
        check_range("maxRows", args.max_rows, 1..=MAX_ROWS)?;
        check_range("timeoutMs", args.timeout_ms, 100..=600_000)?;
        let given = args.params.unwrap_or_default();
        if given.len() > PARAMS {
            return Err(Failure::invalid_argument(format!(
                "params may have at most {PARAMS} values"
            )));
        }
        let deadline = args
            .timeout_ms
            .map_or(self.database.source.query_timeout, |ms| {
                Duration::from_millis(ms.into())
            });

        let statement = self.check(&args.sql).await?;
        self.require_modest_role().await?;
        let params = self.params(&statement, &given, deadline).await?;

        let max_rows = args.max_rows.unwrap_or(DEFAULT_ROWS);
        let mut answer = Answer {
            max_rows,
            ..Answer::default()
        };
        let request = |out: &mut _| {
            send::unnamed(out, statement.text(), &params, &[]);
            send::describe(out, b'P', "");
            // One more than is wanted shows whether there are more. The rest are never computed.
            send::execute(out, "", (max_rows + 1).cast_signed());
        };
        let started = Instant::now();
        self.database
            .exchange(deadline, request, |message| answer.take(&message))
            .await?;
        answer.summary.duration_ms = started.elapsed().as_millis();

        let own_types = self.own_types(&answer.type_oids).await?;
        for (column, oid) in answer.summary.columns.iter_mut().zip(&answer.type_oids) {
            if let Some((name, _)) = own_types.get(oid) {
                column.native_type.clone_from(name);
            }
        }
        answer.into_json()
    }

    async fn check(&self, sql: &str) -> Result<Statement, Failure> {
        let script =
            Script::scan(sql, Mode::ReadOnly).map_err(|problem| Failure::refused(&problem, sql))?;
        let path = SearchPath::default();
        let mut outcome = self
            .verdicts(CATALOG_LIFETIME)
            .await?
            .check(&script, Mode::ReadOnly, &path)
            .await;
        if may_change_with_catalog(&outcome) {
            outcome = self
                .verdicts(Duration::ZERO)
                .await?
                .check(&script, Mode::ReadOnly, &path)
                .await;
        }
        let mut statements = outcome.map_err(|refused| Failure::refused(&refused.problem, sql))?;
        statements
            .pop()
            .ok_or_else(|| Failure::internal("a checked script has no statement"))
    }

    /// `[1, 2]` may be an array or a JSON document, so only then is Postgres asked for the types.
    async fn params(
        &self,
        statement: &Statement,
        given: &[Value],
        deadline: Duration,
    ) -> Result<Vec<Param>, Failure> {
        let mut type_oids = Vec::new();
        if given.iter().any(Value::is_array) {
            let request = |out: &mut _| {
                send::parse(out, "", statement.text(), &[]);
                send::describe(out, b'S', "");
            };
            let take = |message: Message| {
                if message.tag == b't' {
                    let mut fields = Fields::new(message.body());
                    type_oids = (0..fields.u16()?)
                        .map(|_| fields.u32())
                        .collect::<Result<_, _>>()?;
                }
                Ok(())
            };
            self.database.exchange(deadline, request, take).await?;
        }
        let own_types = self.own_types(&type_oids).await?;
        let shape = |index: usize| match own_types.get(type_oids.get(index)?) {
            Some((_, is_array)) => Shape::built_in(Type::TEXT_ARRAY.oid()).filter(|_| *is_array),
            None => Shape::built_in(type_oids[index]),
        };
        let param = |(index, value): (usize, &Value)| {
            values::param(
                value,
                shape(index)
                    .filter(|_| value.is_array())
                    .unwrap_or_default(),
            )
        };
        Ok(given.iter().enumerate().map(param).collect())
    }

    /// For each type that is not built in: its name, and whether it is an array.
    async fn own_types(&self, type_oids: &[u32]) -> Result<HashMap<u32, (String, bool)>, Failure> {
        let own: Vec<u32> = type_oids
            .iter()
            .copied()
            .filter(|oid| Type::from_oid(*oid).is_none())
            .collect();
        if own.is_empty() {
            return Ok(HashMap::default());
        }
        Ok(self
            .database
            .json::<Option<_>>(TYPES, &[&own])
            .await?
            .unwrap_or_default())
    }
}

impl Answer {
    fn take(&mut self, message: &Message) -> Result<(), Failure> {
        match message.tag {
            b'T' => {
                let columns = frames::columns(message.body())?;
                let described: usize = columns
                    .iter()
                    .map(|column| column.name.len() + COLUMN_BYTES)
                    .sum();
                self.max_row_bytes = PAYLOAD_BYTES.saturating_sub(SUMMARY_BYTES + described);
                self.type_oids = columns.iter().map(|column| column.type_oid).collect();
                let describe = |column: frames::Column| {
                    Column::new(column.name, column.type_oid, column.type_modifier)
                };
                self.summary.columns = columns.into_iter().map(describe).collect();
            }
            b'D' if self.summary.truncated => {}
            b'D' if self.summary.row_count == self.max_rows => {
                self.truncate(
                    "maxRows",
                    "For the next rows, add ORDER BY on a unique key, with LIMIT and OFFSET.",
                );
            }
            b'D' => self.take_row(message.body())?,
            _ => {}
        }
        Ok(())
    }

    fn take_row(&mut self, body: &[u8]) -> Result<(), Failure> {
        let (start, row) = (self.rows.len(), self.summary.row_count);
        let mut cut = Vec::new();
        self.rows
            .extend_from_slice(if row == 0 { b"[" } else { b",[" });
        for (index, (value, column)) in frames::row(body)?.zip(&self.summary.columns).enumerate() {
            if index > 0 {
                self.rows.push(b',');
            }
            if column.kind.write(&mut self.rows, value) {
                cut.push((row, index));
            }
        }
        self.rows.push(b']');
        if self.rows.len() > self.max_row_bytes {
            if row == 0 {
                return Err(Failure::new(
                    Code::ResourceLimit,
                    format!("the first row does not fit in {PAYLOAD_BYTES} bytes"),
                ));
            }
            self.rows.truncate(start);
            self.truncate(
                "maxPayloadBytes",
                "Select fewer columns, or read the rest with ORDER BY, LIMIT and OFFSET.",
            );
            return Ok(());
        }
        self.summary.row_count += 1;
        if !cut.is_empty() {
            *self.summary.cut_cell_count.get_or_insert(0) += cut.len();
            self.summary.cut_cells.extend(
                cut.into_iter()
                    .take(LISTED_CELLS - self.summary.cut_cells.len()),
            );
            self.summary.hint = Some("Long values were cut; read the rest of one with substr().");
        }
        Ok(())
    }

    fn truncate(&mut self, reason: &'static str, hint: &'static str) {
        self.summary.truncated = true;
        self.summary.truncation_reason = Some(reason);
        self.summary.hint = Some(hint);
    }

    fn into_json(self) -> Result<String, Failure> {
        let mut json = serde_json::to_vec(&self.summary).map_err(Failure::internal)?;
        // The rows are JSON already, so they go in place of the closing brace.
        json.pop();
        json.extend_from_slice(b",\"rows\":[");
        json.extend_from_slice(&self.rows);
        json.extend_from_slice(b"]}");
        String::from_utf8(json).map_err(Failure::internal)
    }
}
