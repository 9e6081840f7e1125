//! Compares the guard in the database with the one in this binary.

use std::collections::{BTreeMap, BTreeSet};

use pg_query::protobuf::{CreateFunctionStmt, Node, ObjectType};
use pg_query::{NodeEnum, ParserOptions};

use super::Release;
use crate::guard::Guard;
use crate::problem::Problem;

/// Reads the catalogue itself: a guard that was tampered with cannot vouch for itself.
const INSTALLED_FUNCTIONS: &str = "
    select coalesce(pg_catalog.json_agg(pg_catalog.pg_get_functiondef(p.oid)), '[]')
    from pg_catalog.pg_proc p join pg_catalog.pg_namespace n on n.oid = p.pronamespace
    where n.nspname in ('basalt', 'basalt_guard') and p.prokind in ('f', 'p')";

/// The gate is a trigger on the ledger, and the row limit rests on a unique index.
const WORKING_SUPPORTS: &str = "
    select pg_catalog.to_json(array(
      select 'trigger ' || t.tgname
      from pg_catalog.pg_trigger t
      join pg_catalog.pg_class c on c.oid = t.tgrelid
      join pg_catalog.pg_namespace n on n.oid = c.relnamespace
      where n.nspname = 'basalt_guard' and not t.tgisinternal and t.tgenabled in ('A', 'O')
      union all
      select 'index ' || c.relname
      from pg_catalog.pg_index i
      join pg_catalog.pg_class c on c.oid = i.indexrelid
      join pg_catalog.pg_namespace n on n.oid = c.relnamespace
      where n.nspname = 'basalt_guard' and i.indisunique and i.indisvalid
        and not exists (
          select from pg_catalog.pg_constraint where conindid = c.oid and contype in ('p', 'u'))))";

/// What `basalt_guard.set_rights` adds to every SECURITY DEFINER function after loading.
const PINNED: [(&str, &str); 3] = [
    ("client_min_messages", "warning"),
    ("standard_conforming_strings", "on"),
    ("array_nulls", "on"),
];

/// What decides how a function behaves, in a form that does not depend on its spelling.
#[derive(Default, PartialEq, Eq, PartialOrd, Ord)]
struct Definition {
    name: String,
    arguments: Vec<String>,
    body: String,
    security_definer: bool,
    settings: BTreeMap<String, Vec<String>>,
}

impl Definition {
    fn once_installed(mut self) -> Self {
        if self.security_definer {
            let pinned = PINNED.map(|(name, value)| (name.to_owned(), vec![value.to_owned()]));
            self.settings.extend(pinned);
        }
        self
    }
}

/// The functions, and the triggers and unique indexes of the guard's own tables, that are
/// changed, missing or extra.
pub async fn verify(guard: &Guard) -> Result<Vec<String>, Problem> {
    let release = Release::shipped();
    let installed: Vec<String> = guard.call(INSTALLED_FUNCTIONS, &[]).await?;
    let installed: BTreeSet<_> = definitions(&installed.join(";\n"))?.collect();
    let shipped = definitions(release.functions())?;
    let shipped: BTreeSet<_> = shipped.map(Definition::once_installed).collect();
    let differing = shipped.symmetric_difference(&installed);
    let mut names: BTreeSet<_> = differing.map(|function| function.name.clone()).collect();

    let working: BTreeSet<String> = guard.call(WORKING_SUPPORTS, &[]).await?;
    names.extend(supports(release)?.symmetric_difference(&working).cloned());
    Ok(names.into_iter().collect())
}

/// What the migrations leave in place, named as in [`WORKING_SUPPORTS`].
fn supports(release: &Release) -> Result<BTreeSet<String>, Problem> {
    let mut supports = BTreeSet::new();
    for migration in release.migrations_after(0) {
        for statement in statements(&migration.sql)? {
            match statement {
                NodeEnum::CreateTrigStmt(it) => {
                    supports.insert(format!("trigger {}", it.trigname));
                }
                NodeEnum::IndexStmt(it) if it.unique => {
                    supports.insert(format!("index {}", it.idxname));
                }
                NodeEnum::DropStmt(it) => {
                    for object in &it.objects {
                        let Some(NodeEnum::List(name)) = inner(object) else {
                            continue;
                        };
                        let name = texts(&name.items).pop().unwrap_or_default();
                        match it.remove_type() {
                            ObjectType::ObjectTrigger => {
                                supports.remove(&format!("trigger {name}"))
                            }
                            ObjectType::ObjectIndex => supports.remove(&format!("index {name}")),
                            _ => false,
                        };
                    }
                }
                _ => {}
            }
        }
    }
    Ok(supports)
}

fn statements(sql: &str) -> Result<impl Iterator<Item = NodeEnum> + use<>, Problem> {
    let parsed = pg_query::parse(sql, ParserOptions::DEFAULT).map_err(Problem::internal)?;
    let statements = parsed.protobuf.stmts.into_iter();
    Ok(statements.filter_map(|statement| statement.stmt?.node))
}

fn definitions(sql: &str) -> Result<impl Iterator<Item = Definition> + use<>, Problem> {
    Ok(statements(sql)?.filter_map(|statement| match statement {
        NodeEnum::CreateFunctionStmt(function) => Some(definition(&function)),
        _ => None,
    }))
}

fn definition(function: &CreateFunctionStmt) -> Definition {
    let mut found = Definition {
        name: texts(&function.funcname).join("."),
        ..Definition::default()
    };
    for node in function.parameters.iter().chain(&function.options) {
        match inner(node) {
            Some(NodeEnum::FunctionParameter(it)) => found.arguments.push(it.name.clone()),
            Some(NodeEnum::DefElem(option)) => {
                match (
                    option.defname.as_str(),
                    option.arg.as_deref().and_then(inner),
                ) {
                    ("as", Some(NodeEnum::List(body))) => found.body = texts(&body.items).concat(),
                    ("security", Some(NodeEnum::Boolean(it))) => {
                        found.security_definer = it.boolval;
                    }
                    ("set", Some(NodeEnum::VariableSetStmt(setting))) => {
                        let name = setting.name.to_lowercase();
                        found.settings.insert(name, texts(&setting.args));
                    }
                    _ => {}
                }
            }
            _ => {}
        }
    }
    found
}

fn texts(nodes: &[Node]) -> Vec<String> {
    use pg_query::protobuf::a_const::Val;
    let text = |node| match inner(node)? {
        NodeEnum::String(text) => Some(text.sval.clone()),
        NodeEnum::AConst(constant) => match constant.val.as_ref()? {
            Val::Sval(text) => Some(text.sval.clone()),
            Val::Ival(number) => Some(number.ival.to_string()),
            Val::Fval(number) => Some(number.fval.clone()),
            _ => None,
        },
        _ => None,
    };
    nodes.iter().filter_map(text).collect()
}

fn inner(node: &Node) -> Option<&NodeEnum> {
    node.node.as_ref()
}
