//! `describe_table`.

use serde::{Deserialize, Serialize};

use super::cells::Column;
use super::failure::{Code, Failure};
use super::index::{DESCRIPTION_CHARS, kind};
use super::{Reader, check_length};
use crate::guard::catalog::{ForeignKey, TABLE_SQL, Table, TableColumn, UniqueKey};
use crate::pipeline::describe::shortened;

pub const COLUMNS: usize = 512;
const CONSTRAINTS: usize = 256;
pub const NAME_CHARS: usize = 256;

const FIND: &str = "
    select pg_catalog.json_build_array(c.oid::bigint, c.relkind)
    from pg_catalog.pg_class c join pg_catalog.pg_namespace s on s.oid = c.relnamespace
    where s.nspname = $1::text and c.relname = $2::text and c.relkind in ('r', 'p', 'v', 'm', 'f')
      and pg_catalog.has_schema_privilege(s.oid, 'usage') and pg_catalog.has_any_column_privilege(c.oid, 'select')";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TableArgs {
    schema: String,
    table: String,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Described {
    schema: String,
    table: String,
    kind: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    description: Option<String>,
    columns: Vec<DescribedColumn>,
    primary_key: Vec<String>,
    unique_keys: Vec<UniqueKey>,
    foreign_keys: Vec<Reference>,
    /// Some keys were left out.
    truncated: bool,
}

#[derive(Serialize)]
struct DescribedColumn {
    #[serde(flatten)]
    column: Column,
    nullable: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    description: Option<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Reference {
    name: String,
    columns: Vec<String>,
    referenced_schema: String,
    referenced_table: String,
    referenced_columns: Vec<String>,
}

impl Reader {
    pub async fn describe_table(&self, args: TableArgs) -> Result<Described, Failure> {
        let TableArgs {
            schema,
            table: name,
        } = args;
        check_length("schema", Some(&schema), 1..=NAME_CHARS)?;
        check_length("table", Some(&name), 1..=NAME_CHARS)?;
        let not_found = || {
            Failure::new(
                Code::ObjectNotFound,
                format!("this role can read no table or view {schema}.{name}"),
            )
        };
        if schema.contains('\0') || name.contains('\0') {
            return Err(not_found());
        }
        let found: Option<(u32, char)> = self.database.json(FIND, &[&schema, &name]).await?;
        let (oid, relation_kind) = found.ok_or_else(not_found)?;
        let table: Option<Table> = self.database.json(TABLE_SQL, &[&oid]).await?;
        let mut table = table.ok_or_else(not_found)?;
        if table.columns.len() > COLUMNS {
            return Err(Failure::new(
                Code::ResourceLimit,
                format!("the table has more than {COLUMNS} columns"),
            )
            .recovering("Read its columns from information_schema.columns with run_query."));
        }
        let truncated = table.unique_keys.len() + table.foreign_keys.len() > CONSTRAINTS;
        table.unique_keys.truncate(CONSTRAINTS);
        table
            .foreign_keys
            .truncate(CONSTRAINTS - table.unique_keys.len());
        Ok(Described {
            schema,
            table: name,
            kind: kind(relation_kind),
            description: table
                .comment
                .map(|comment| shortened(&comment, DESCRIPTION_CHARS)),
            columns: table.columns.into_iter().map(column).collect(),
            primary_key: table.primary_key,
            unique_keys: table.unique_keys,
            foreign_keys: table.foreign_keys.into_iter().map(reference).collect(),
            truncated,
        })
    }
}

fn column(source: TableColumn) -> DescribedColumn {
    let mut column = Column::new(source.name, source.base_type_oid, source.type_modifier);
    column.native_type = source.type_name;
    let description = source
        .comment
        .map(|comment| shortened(&comment, DESCRIPTION_CHARS));
    DescribedColumn {
        column,
        nullable: source.nullable,
        description,
    }
}

fn reference(key: ForeignKey) -> Reference {
    Reference {
        name: key.name,
        columns: key.columns,
        referenced_schema: key.to.schema,
        referenced_table: key.to.name,
        referenced_columns: key.referenced_columns,
    }
}
