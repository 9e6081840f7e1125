//! One table in full.

use ring::digest;
use serde::Serialize;

use super::classes::{PiiClass, classify};
use super::lookup::look_up;
use super::policy::{Policy, WritePolicy};
use super::{Description, kind, shortened};
use crate::guard::catalog::{ForeignKey, Index, TABLE_SQL, Table, TableColumn};
use crate::pipeline::Agent;
use crate::problem::{Cause, Problem, Result};
use crate::rules::Relation;
use crate::upstream::ToParam;

const COMMENT_CHARS: usize = 1000;
/// A users table can be referred to by thousands of others. The rest are counted.
const REFERRING_KEYS: usize = 100;
const FINGERPRINT_BYTES: usize = 12;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Resource {
    form: &'static str,
    #[serde(flatten)]
    structure: Structure,
    fingerprint: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    estimated_rows: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    estimated_bytes: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    partitions: Option<u32>,
}

#[derive(Serialize)]
pub struct Confirmation {
    resource: String,
    fingerprint: String,
    unchanged: bool,
}

/// What the fingerprint covers: all but the statistics, which drift.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Structure {
    resource: String,
    kind: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    comment: Option<String>,
    columns: Vec<Column>,
    unreadable_columns: u32,
    primary_key: Vec<String>,
    indexes: Vec<Index>,
    checks: Vec<String>,
    foreign_keys: Vec<Reference>,
    referenced_by: Vec<Reference>,
    /// Keys, in either direction, that are left out of the two lists.
    unlisted_foreign_keys: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    partition_key: Option<String>,
    row_level_security: bool,
    allowed: Vec<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    write_policy: Option<WritePolicy>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Column {
    name: String,
    #[serde(rename = "type")]
    sql_type: String,
    nullable: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    default: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    generated: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    enum_labels: Vec<String>,
    pii_class: PiiClass,
    #[serde(skip_serializing_if = "Option::is_none")]
    comment: Option<String>,
}

/// A foreign key. `resource` is the table at its other end.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Reference {
    resource: String,
    columns: Vec<String>,
    referenced_columns: Vec<String>,
    on_delete: String,
}

pub async fn describe(
    agent: &Agent,
    name: &str,
    known_fingerprint: Option<&str>,
) -> Result<Description> {
    // A table that the agent may not read looks like one that does not exist.
    let relation = &*look_up(agent, name.trim())
        .await?
        .filter(|relation| relation.allows("SELECT"))
        .ok_or(Cause::ResourceNotFound)?;
    let (oid, shown): (&[&dyn ToParam], _) = (&[&relation.oid], [relation]);
    let table = agent.guard.call::<Option<Table>>(TABLE_SQL, oid);
    let (table, policy) = tokio::try_join!(table, Policy::load(agent, &shown))?;
    let table = table.ok_or(Cause::ResourceNotFound)?;

    let (estimated_rows, estimated_bytes, partitions) = (
        table.estimated_rows,
        table.estimated_bytes,
        table.partitions,
    );
    let structure = structure(relation, table, &policy);
    let json = serde_json::to_vec(&structure).map_err(Problem::internal)?;
    let fingerprint =
        hex::encode(&digest::digest(&digest::SHA256, &json).as_ref()[..FINGERPRINT_BYTES]);
    Ok(if known_fingerprint == Some(&fingerprint) {
        Description::Unchanged(Confirmation {
            resource: structure.resource,
            fingerprint,
            unchanged: true,
        })
    } else {
        let form = "RESOURCE";
        Description::Resource(Box::new(Resource {
            form,
            structure,
            fingerprint,
            estimated_rows,
            estimated_bytes,
            partitions,
        }))
    })
}

fn structure(relation: &Relation, table: Table, policy: &Policy) -> Structure {
    let left_out = table.referenced_by.len().saturating_sub(REFERRING_KEYS);
    let referring = table.referenced_by.into_iter().take(REFERRING_KEYS);
    Structure {
        resource: relation.display_name(),
        kind: kind(relation),
        comment: table
            .comment
            .map(|comment| shortened(&comment, COMMENT_CHARS)),
        columns: table.columns.into_iter().map(column).collect(),
        unreadable_columns: table.unreadable_columns,
        primary_key: table.primary_key,
        indexes: table.indexes,
        checks: table.checks,
        foreign_keys: table
            .foreign_keys
            .into_iter()
            .map(|key| reference(key.to.qualified.clone(), key))
            .collect(),
        referenced_by: referring
            .map(|key| reference(key.from.qualified.clone(), key))
            .collect(),
        unlisted_foreign_keys: table.unreadable_foreign_keys as usize + left_out,
        partition_key: table.partition_key,
        row_level_security: relation.row_security,
        allowed: policy.allowed(relation),
        write_policy: relation
            .takes_writes()
            .then(|| policy.writes(Some(relation))),
    }
}

fn column(column: TableColumn) -> Column {
    Column {
        pii_class: classify(&column.name, &column.sql_type),
        name: column.name,
        sql_type: column.sql_type,
        nullable: column.nullable,
        default: column.default,
        generated: column.generated,
        enum_labels: column.labels,
        comment: column
            .comment
            .map(|comment| shortened(&comment, COMMENT_CHARS)),
    }
}

fn reference(resource: String, key: ForeignKey) -> Reference {
    Reference {
        resource,
        columns: key.columns,
        referenced_columns: key.referenced_columns,
        on_delete: key.on_delete,
    }
}
