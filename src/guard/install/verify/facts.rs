//! What a run of DDL leaves in place.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use pg_query::protobuf::{
    AlterTableCmd, AlterTableType, ColumnDef, ConstrType, Constraint, CreateFunctionStmt, DropStmt,
    Node, ObjectType, RangeVar,
};
use pg_query::{NodeEnum, ParserOptions};
use serde_json::{Value, json};

use super::spelling::spelled;
use crate::problem::{Problem, Result};

/// What `basalt_guard.set_rights` adds to every SECURITY DEFINER function after loading.
const PINNED: [(&str, &str); 3] = [
    ("client_min_messages", "warning"),
    ("standard_conforming_strings", "on"),
    ("array_nulls", "on"),
];
const NOT_NULL: &str = "not null";

/// One thing that can be changed, missing or extra.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Part {
    table: Option<String>,
    name: String,
}

#[derive(Default)]
pub struct Facts {
    known: BTreeMap<Part, BTreeSet<String>>,
    definers: Vec<Part>,
}

impl Facts {
    pub fn parts(&self) -> impl Iterator<Item = &Part> {
        self.known.keys()
    }

    pub fn about(&self, part: &Part) -> Option<&BTreeSet<String>> {
        self.known.get(part)
    }

    pub fn learn(&mut self, sql: &str) -> Result<()> {
        let parsed = pg_query::parse(sql, ParserOptions::DEFAULT).map_err(Problem::internal)?;
        let statements = parsed.protobuf.stmts.iter();
        for statement in nodes(statements.filter_map(|raw| raw.stmt.as_deref())) {
            self.statement(statement);
        }
        Ok(())
    }

    pub fn pin_settings(&mut self) {
        for function in std::mem::take(&mut self.definers) {
            for (name, value) in PINNED {
                self.note(function.clone(), setting(name, &json!([value])));
            }
        }
    }

    fn statement(&mut self, statement: &NodeEnum) {
        match statement {
            NodeEnum::CreateFunctionStmt(function) => self.function(function),
            NodeEnum::CreateStmt(it) => self.table(it.relation.as_ref(), &it.table_elts),
            NodeEnum::CompositeTypeStmt(it) => self.table(it.typevar.as_ref(), &it.coldeflist),
            NodeEnum::AlterTableStmt(it) => {
                for command in nodes(&it.cmds) {
                    if let NodeEnum::AlterTableCmd(command) = command {
                        self.alter(&name_of(it.relation.as_ref()), command);
                    }
                }
            }
            // Other indexes change only speed, so an operator may add them.
            NodeEnum::IndexStmt(it) if it.unique => {
                let table = name_of(it.relation.as_ref());
                self.note(Part::of(&table, "index", &it.idxname), spelled(it));
            }
            NodeEnum::CreateTrigStmt(it) => {
                let table = name_of(it.relation.as_ref());
                self.note(Part::of(&table, "trigger", &it.trigname), spelled(it));
            }
            NodeEnum::RuleStmt(it) => {
                let table = name_of(it.relation.as_ref());
                self.note(Part::of(&table, "rule", &it.rulename), spelled(it));
            }
            NodeEnum::DropStmt(it) => self.forget(it),
            _ => {}
        }
    }

    fn function(&mut self, function: &CreateFunctionStmt) {
        let parameters = nodes(&function.parameters).filter_map(|node| match node {
            NodeEnum::FunctionParameter(it) => Some((&it.name, it.arg_type.as_ref()?)),
            _ => None,
        });
        let parameters: Vec<_> = parameters
            .map(|(name, kind)| {
                let brackets = "[]".repeat(kind.array_bounds.len());
                let kind = names(&kind.names).last().unwrap_or_default();
                format!("{name} {kind}{brackets}")
            })
            .collect();
        let name = format!("{}({})", dotted(&function.funcname), parameters.join(", "));
        let part = Part::alone("function", &name);
        // A migration may have made a stand-in.
        if function.replace {
            self.known.remove(&part);
        }
        for option in nodes(&function.options) {
            let NodeEnum::DefElem(option) = option else {
                continue;
            };
            match (option.defname.as_str(), nodes(option.arg.as_deref()).next()) {
                ("set", Some(NodeEnum::VariableSetStmt(it))) => {
                    self.note(part.clone(), setting(&it.name, &spelled(&it.args)));
                }
                ("security", Some(NodeEnum::Boolean(it))) if it.boolval => {
                    self.definers.push(part.clone());
                    self.note(part.clone(), "security definer");
                }
                ("volatility", Some(NodeEnum::String(it))) if it.sval == "volatile" => {}
                (name @ ("as" | "language" | "strict" | "volatility"), _) => {
                    self.note(part.clone(), json!([name, spelled(&option.arg)]));
                }
                _ => {}
            }
        }
    }

    fn table(&mut self, relation: Option<&RangeVar>, elements: &[Node]) {
        let table = name_of(relation);
        let persistence = relation.map_or("", |it| &it.relpersistence);
        self.note(Part::alone("table", &table), persistence);
        nodes(elements).for_each(|element| self.element(&table, element));
    }

    fn element(&mut self, table: &str, element: &NodeEnum) {
        match element {
            NodeEnum::ColumnDef(column) => self.column(table, column),
            NodeEnum::Constraint(constraint) => self.constraint(table, constraint, None),
            _ => {}
        }
    }

    fn column(&mut self, table: &str, column: &ColumnDef) {
        let part = Part::of(table, "column", &column.colname);
        let kind = spelled(&(&column.type_name, &column.coll_clause));
        self.note(part.clone(), kind);
        for node in nodes(&column.constraints) {
            let NodeEnum::Constraint(it) = node else {
                continue;
            };
            match it.contype() {
                ConstrType::ConstrNotnull => self.note(part.clone(), NOT_NULL),
                ConstrType::ConstrIdentity => {
                    self.note(part.clone(), NOT_NULL);
                    self.note(part.clone(), json!(["identity", it.generated_when]));
                }
                ConstrType::ConstrDefault | ConstrType::ConstrGenerated => {
                    self.note(part.clone(), json!([it.contype, spelled(&it.raw_expr)]));
                }
                _ => self.constraint(table, it, Some(&column.colname)),
            }
        }
    }

    /// Postgres makes up most constraints' names, so they go by their kind and columns.
    fn constraint(&mut self, table: &str, it: &Constraint, beside: Option<&str>) {
        let mut columns: Vec<_> = names(it.keys.iter().chain(&it.fk_attrs)).collect();
        columns.extend(beside);
        let key = |kind| Part::of(table, kind, &format!("({})", columns.join(", ")));
        let part = match it.contype() {
            ConstrType::ConstrPrimary => {
                for column in &columns {
                    self.note(Part::of(table, "column", column), NOT_NULL);
                }
                key("primary key")
            }
            ConstrType::ConstrUnique => key("unique key"),
            ConstrType::ConstrForeign => key("foreign key"),
            ConstrType::ConstrCheck => Part::of(table, "a check", "constraint"),
            _ => Part::of(table, "a", "constraint"),
        };
        let actions = (&it.fk_upd_action, &it.fk_del_action);
        let laxness = (it.deferrable, it.skip_validation);
        self.note(
            part,
            spelled(&(&it.raw_expr, &it.pktable, actions, laxness)),
        );
    }

    fn alter(&mut self, table: &str, command: &AlterTableCmd) {
        use AlterTableType as Type;
        match command.subtype() {
            Type::AtAddColumn | Type::AtAddConstraint => {
                nodes(command.def.as_deref()).for_each(|element| self.element(table, element));
            }
            Type::AtDropColumn => {
                self.known.remove(&Part::of(table, "column", &command.name));
            }
            mode @ (Type::AtEnableAlwaysTrig | Type::AtEnableReplicaTrig | Type::AtDisableTrig) => {
                let trigger = Part::of(table, "trigger", &command.name);
                self.note(trigger, mode.as_str_name());
            }
            Type::AtSetCompression
            | Type::AtSetRelOptions
            | Type::AtSetStatistics
            | Type::AtSetStorage => {}
            _ => self.note(Part::alone("table", table), spelled(command)),
        }
    }

    fn forget(&mut self, drop: &DropStmt) {
        for object in nodes(&drop.objects) {
            let path = match object {
                NodeEnum::List(it) => &it.items,
                NodeEnum::TypeName(it) => &it.names,
                _ => continue,
            };
            let (whole, last) = (dotted(path), names(path).last().unwrap_or_default());
            self.known.retain(|part, _| match drop.remove_type() {
                ObjectType::ObjectTable | ObjectType::ObjectType => {
                    part.table.as_ref() != Some(&whole) && *part != Part::alone("table", &whole)
                }
                ObjectType::ObjectIndex => part.name != format!("index {last}"),
                ObjectType::ObjectTrigger => part.name != format!("trigger {last}"),
                _ => true,
            });
        }
    }

    fn note(&mut self, part: Part, fact: impl fmt::Display) {
        self.known.entry(part).or_default().insert(fact.to_string());
    }
}

impl Part {
    fn alone(kind: &str, name: &str) -> Self {
        Self {
            table: None,
            name: format!("{kind} {name}"),
        }
    }

    fn of(table: &str, kind: &str, name: &str) -> Self {
        Self {
            table: Some(table.to_owned()),
            ..Self::alone(kind, name)
        }
    }
}

impl fmt::Display for Part {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.table {
            Some(table) => write!(out, "{} of {table}", self.name),
            None => out.write_str(&self.name),
        }
    }
}

fn setting(name: &str, values: &Value) -> Value {
    json!(["set", name.to_lowercase(), values])
}

fn name_of(relation: Option<&RangeVar>) -> String {
    relation.map_or_else(String::new, |it| {
        format!("{}.{}", it.schemaname, it.relname)
    })
}

fn dotted(path: &[Node]) -> String {
    names(path).collect::<Vec<_>>().join(".")
}

fn names<'a>(list: impl IntoIterator<Item = &'a Node>) -> impl Iterator<Item = &'a str> {
    nodes(list).filter_map(|node| match node {
        NodeEnum::String(name) => Some(name.sval.as_str()),
        _ => None,
    })
}

fn nodes<'a>(list: impl IntoIterator<Item = &'a Node>) -> impl Iterator<Item = &'a NodeEnum> {
    list.into_iter().filter_map(|node| node.node.as_ref())
}
