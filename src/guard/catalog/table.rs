//! One table's structure, as far as a role may see it.

use serde::{Deserialize, Serialize};

/// Takes a relation's oid. Gives a [`Table`] as JSON, or no row.
pub const TABLE_SQL: &str = include_str!("table.sql");

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Table {
    pub comment: Option<String>,
    pub columns: Vec<TableColumn>,
    pub unreadable_columns: u32,
    pub primary_key: Vec<String>,
    pub unique_keys: Vec<UniqueKey>,
    pub checks: Vec<String>,
    pub foreign_keys: Vec<ForeignKey>,
    pub referenced_by: Vec<ForeignKey>,
    pub unreadable_foreign_keys: u32,
    pub indexes: Vec<Index>,
    pub estimated_rows: Option<u64>,
    pub estimated_bytes: Option<u64>,
    pub partitions: Option<u32>,
    pub partition_key: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TableColumn {
    pub name: String,
    /// Of its type, or of the type under its domain.
    pub base_type_oid: u32,
    pub type_modifier: i32,
    /// As `pg_type` has it, such as `varchar`.
    pub type_name: String,
    /// As SQL writes it, such as `character varying(20)`.
    pub sql_type: String,
    pub nullable: bool,
    pub default: Option<String>,
    pub generated: Option<String>,
    /// An enum's.
    pub labels: Vec<String>,
    pub comment: Option<String>,
}

#[derive(Deserialize, Serialize)]
pub struct UniqueKey {
    name: String,
    columns: Vec<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ForeignKey {
    pub name: String,
    pub from: TableName,
    pub columns: Vec<String>,
    pub to: TableName,
    pub referenced_columns: Vec<String>,
    pub on_delete: String,
}

#[derive(Deserialize)]
pub struct TableName {
    pub schema: String,
    pub name: String,
    pub qualified: String,
}

#[derive(Deserialize, Serialize)]
pub struct Index {
    name: String,
    columns: Vec<String>,
    unique: bool,
    method: String,
    #[serde(rename = "where", skip_serializing_if = "Option::is_none")]
    predicate: Option<String>,
}
