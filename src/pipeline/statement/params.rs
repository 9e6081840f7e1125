//! A tool's JSON parameters. Most read the same whatever their type. `[1, 2]` may be an array or a
//! document, and a string needs quotes in a document, so for those the types are asked for, once.

use std::sync::Arc;

use quick_cache::sync::Cache;
use serde_json::Value;

use crate::pipeline::values::{self, Shape, Shapes};
use crate::pipeline::{Agent, failure};
use crate::problem::{Problem, Result};
use crate::rules::{self, Kind};
use crate::upstream::{Connection, Param, send};

const REMEMBERED_STATEMENTS: usize = 256;
/// The most that the protocol can carry.
const MAX_PARAMS: usize = 65_535;

/// What has been learnt about the types in an agent's statements.
pub struct Types {
    pub(super) shapes: Shapes,
    of_params: Cache<String, Arc<[u32]>>,
}

impl Default for Types {
    fn default() -> Self {
        Self {
            shapes: Shapes::default(),
            of_params: Cache::new(REMEMBERED_STATEMENTS),
        }
    }
}

impl Types {
    /// The statement has failed, perhaps because a column has another type now.
    pub(super) fn forget(&self, checked: &rules::Statement) {
        self.of_params.remove(checked.text());
    }
}

pub fn untyped(given: &[Value]) -> Vec<Param> {
    given
        .iter()
        .map(|value| values::param(value, Shape::default()))
        .collect()
}

pub async fn bind(
    agent: &Agent,
    connection: &mut Connection,
    checked: &rules::Statement,
    given: &[Value],
) -> Result<Vec<Param>> {
    if given.len() > MAX_PARAMS {
        return Err(Problem::invalid(format!(
            "params has more than {MAX_PARAMS} values"
        )));
    }
    let needs_types = given.iter().any(Value::is_array)
        || given.iter().any(Value::is_string) && may_take_json(checked);
    if !needs_types {
        return Ok(untyped(given));
    }
    let types = &agent.pool.types;
    let type_oids = match types.of_params.get(checked.text()) {
        Some(known) => known,
        None => Box::pin(describe(agent, connection, checked)).await?,
    };
    if type_oids.len() != given.len() {
        // Postgres will say so.
        return Ok(untyped(given));
    }
    let shapes = types.shapes.of(&agent.guard, &type_oids).await?;
    // Naming the type keeps it and the text in step, should the column change meanwhile.
    let to_param = |((value, shape), &type_oid): ((&Value, Shape), &u32)| Param {
        type_oid: if shape.depends_on_type() { type_oid } else { 0 },
        ..values::param(value, shape)
    };
    Ok(given
        .iter()
        .zip(shapes)
        .zip(&*type_oids)
        .map(to_param)
        .collect())
}

fn may_take_json(checked: &rules::Statement) -> bool {
    let sql = checked.sql().to_ascii_lowercase();
    let names_no_columns =
        matches!(&checked.verdict.kind, Kind::Write(write) if write.op == rules::Op::Insert);
    let mut columns = checked
        .verdict
        .tables
        .iter()
        .flat_map(|table| &table.columns);
    sql.contains("json")
        || columns.any(|column| {
            column.holds_json
                && (names_no_columns || sql.contains(&column.name.to_ascii_lowercase()))
        })
}

async fn describe(
    agent: &Agent,
    connection: &mut Connection,
    checked: &rules::Statement,
) -> Result<Arc<[u32]>> {
    let out = &mut connection.link.output;
    send::parse(out, "", checked.text(), &[]);
    send::describe(out, b'S', "");
    send::sync(out);
    let replies = connection.replies().await?;
    if let Some(error) = &replies.error {
        return Err(failure::problem(agent, error).await);
    }
    let type_oids: Arc<[u32]> = replies.parameter_types.into();
    agent
        .pool
        .types
        .of_params
        .insert(checked.text().to_owned(), type_oids.clone());
    Ok(type_oids)
}
