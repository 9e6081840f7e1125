//! Compares the functions in the database with those in this binary.

use std::collections::{BTreeMap, BTreeSet};

use pg_query::NodeEnum;
use pg_query::protobuf::{CreateFunctionStmt, Node};

use super::Release;
use crate::guard::Guard;
use crate::problem::Problem;

/// Reads the catalogue itself: a guard that was tampered with cannot vouch for itself.
const INSTALLED_FUNCTIONS: &str = "
    select coalesce(pg_catalog.json_agg(pg_catalog.pg_get_functiondef(p.oid)), '[]')
    from pg_catalog.pg_proc p join pg_catalog.pg_namespace n on n.oid = p.pronamespace
    where n.nspname in ('basalt', 'basalt_guard') and p.prokind in ('f', 'p')";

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
    /// `basalt_guard.set_rights` adds this setting after loading.
    fn once_installed(mut self) -> Self {
        if self.security_definer {
            let quiet = vec!["warning".to_owned()];
            self.settings
                .insert("client_min_messages".to_owned(), quiet);
        }
        self
    }
}

/// The names of the functions that are changed, missing or extra.
pub async fn verify(guard: &Guard) -> Result<Vec<String>, Problem> {
    let installed: Vec<String> = guard.call(INSTALLED_FUNCTIONS, &[]).await?;
    let installed = definitions(&installed.join(";\n"))?;
    let shipped = definitions(Release::shipped().functions())?;
    let shipped: BTreeSet<_> = shipped
        .into_iter()
        .map(Definition::once_installed)
        .collect();
    let differing = shipped.symmetric_difference(&installed);
    let names: BTreeSet<_> = differing.map(|function| function.name.clone()).collect();
    Ok(names.into_iter().collect())
}

fn definitions(sql: &str) -> Result<BTreeSet<Definition>, Problem> {
    let parsed =
        pg_query::parse(sql, pg_query::ParserOptions::default()).map_err(Problem::internal)?;
    let statements = parsed.protobuf.stmts.iter();
    Ok(statements
        .filter_map(|statement| match inner(statement.stmt.as_deref()?)? {
            NodeEnum::CreateFunctionStmt(function) => Some(definition(function)),
            _ => None,
        })
        .collect())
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
