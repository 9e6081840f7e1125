//! Every way in which a statement can call a function.

use pg_query::NodeEnum;
use pg_query::protobuf::{AIndirection, CoercionForm, FuncCall, Node, SelectStmt};

use super::{Visited, Walk, inner, names};
use crate::problem::{Cause, Fact, Problem};
use crate::rules::functions::Standing;
use crate::rules::{Assignment, Mode, session};

/// The sampling methods that come with Postgres. Each is a function that the planner calls.
const SAMPLING_METHODS: [&str; 4] = ["bernoulli", "system", "system_rows", "system_time"];

impl<'a> Walk<'a> {
    pub(super) fn call(&mut self, call: &'a FuncCall) -> Visited {
        let (schema, name) = split(&call.funcname);
        let standing = if self.is_permitted_effect(call, schema, name) {
            Standing {
                known: true,
                ..Standing::default()
            }
        } else {
            self.function(schema, name)?
        };
        // `uuid(x)` is a cast, and the parser's own calls can be to functions of a newer Postgres.
        self.met_unknown_name |= !standing.known
            && !self.catalog.types.contains(name)
            && call.funcformat() != CoercionForm::CoerceSqlSyntax;

        let arguments = |walk: &mut Self| {
            walk.visit(
                call.args
                    .iter()
                    .chain(&call.agg_order)
                    .chain(call.agg_filter.as_deref()),
            )
        };
        match &call.over {
            Some(window) => self.window(window).and_then(|()| arguments(self)),
            None if standing.aggregate => self.aggregate(arguments),
            None => arguments(self),
        }
    }

    pub(super) fn function(&self, schema: Option<&str>, name: &str) -> Result<Standing, Problem> {
        let standing = self.catalog.functions.called(schema, name);
        if name == "set_config" {
            return Err(
                Problem::new(Cause::FunctionNotAllowed).saying(match self.mode {
                    Mode::Wire => {
                        "set_config needs a SELECT of its own, with no FROM or other clause"
                    }
                    _ => "the function set_config is not allowed",
                }),
            );
        }
        // The guard draws from its own sequences after each write, and Postgres remembers only one.
        if name == "lastval" && self.catalog.functions.is_built_in(schema, name) {
            return Err(Problem::new(Cause::FunctionNotAllowed).saying(
                "lastval cannot give a new row's id here; use INSERT … RETURNING, or currval with the sequence's name",
            ));
        }
        if standing.forbidden {
            return Err(forbidden(name));
        }
        Ok(standing)
    }

    /// The few built-ins with an effect that drivers cannot do without.
    fn is_permitted_effect(&self, call: &FuncCall, schema: Option<&str>, name: &str) -> bool {
        let permitted = match name {
            "set_config" => self.permitted_calls.contains(&call.location),
            "pg_advisory_unlock_all" => self.mode == Mode::Wire,
            // No more than an INSERT that is rolled back could do to the sequence.
            "nextval" => self.mode == Mode::Wire || self.is_write,
            _ => false,
        };
        permitted && self.catalog.functions.is_built_in(schema, name)
    }

    /// Checks the `set_config` calls that are sure to run exactly once, so that the engine can follow
    /// them. Any other is refused when the walk comes to it.
    pub fn permit_set_config(&mut self, select: &SelectStmt) -> Result<Vec<Assignment>, Problem> {
        let is_bare = select.from_clause.is_empty()
            && select.where_clause.is_none()
            && select.group_clause.is_empty()
            && select.having_clause.is_none()
            && select.limit_count.is_none()
            && select.limit_offset.is_none()
            && select.sort_clause.is_empty()
            && select.distinct_clause.is_empty()
            && select.window_clause.is_empty()
            && select.target_list.iter().all(gives_one_value);
        let mut assignments = Vec::new();
        for target in select.target_list.iter().filter(|_| is_bare) {
            if let Some(NodeEnum::ResTarget(target)) = &target.node
                && let Some(NodeEnum::FuncCall(call)) = inner(target.val.as_deref())
                && split(&call.funcname).1 == "set_config"
            {
                assignments.push(session::set_config(call)?);
                self.permitted_calls.insert(call.location);
            }
        }
        Ok(assignments)
    }

    /// `(value).name[1].other`
    pub(super) fn indirection(&mut self, indirection: &'a AIndirection) -> Visited {
        self.visit(
            indirection
                .arg
                .as_deref()
                .into_iter()
                .chain(&indirection.indirection),
        )?;
        names(&indirection.indirection)
            .into_iter()
            .try_for_each(|name| self.attribute(name))
    }

    /// A field that is not known to be a column, and so may be a call.
    pub(super) fn attribute(&mut self, name: &str) -> Visited {
        let standing = self.catalog.functions.as_attribute(name);
        if standing.forbidden {
            return Err(forbidden(name));
        }
        if standing.aggregate {
            self.mark_aggregated(true)?;
        }
        Ok(())
    }

    pub(super) fn operator(&self, name: &[Node]) -> Visited {
        let (_, symbol) = split(name);
        if self.catalog.unsafe_operators.contains(symbol) {
            return Err(Problem::new(Cause::FunctionNotAllowed).saying(format!(
                "the operator {symbol} calls a function that is volatile or SECURITY DEFINER"
            )));
        }
        Ok(())
    }

    /// Visits an aggregate's arguments. If they name only an outer query's columns, it is that
    /// query's aggregate.
    pub(super) fn aggregate(&mut self, arguments: impl FnOnce(&mut Self) -> Visited) -> Visited {
        let (all_before, own_before) = (self.column_references, self.level().references);
        arguments(self)?;
        let may_be_outer =
            self.column_references > all_before && self.level().references == own_before;
        self.mark_aggregated(may_be_outer)
    }

    fn mark_aggregated(&mut self, may_be_outer: bool) -> Visited {
        self.level().aggregated = true;
        if may_be_outer {
            self.spend(self.levels.len())?;
            self.levels
                .iter_mut()
                .for_each(|level| level.aggregated |= level.in_output);
        }
        Ok(())
    }
}

/// A function that returns a set, anywhere in a select list, changes how often the others run.
fn gives_one_value(target: &Node) -> bool {
    let is_plain =
        |node: &Node| matches!(node.node, Some(NodeEnum::AConst(_) | NodeEnum::ParamRef(_)));
    let Some(NodeEnum::ResTarget(target)) = &target.node else {
        return false;
    };
    match inner(target.val.as_deref()) {
        Some(NodeEnum::FuncCall(call)) => match split(&call.funcname).1 {
            "set_config" => true,
            "current_setting" => call.args.iter().all(is_plain),
            _ => false,
        },
        _ => target.val.as_deref().is_some_and(is_plain),
    }
}

pub(super) fn check_sampling_method(method: &[Node]) -> Visited {
    let (_, name) = split(method);
    if SAMPLING_METHODS.contains(&name) {
        Ok(())
    } else {
        Err(forbidden(name))
    }
}

/// A dotted name as its schema and its last part.
pub(super) fn split(name: &[Node]) -> (Option<&str>, &str) {
    match names(name)[..] {
        [.., schema, name] => (Some(schema), name),
        [name] => (None, name),
        [] => (None, ""),
    }
}

fn forbidden(name: &str) -> Problem {
    Problem::new(Cause::FunctionNotAllowed)
        .saying(format!("the function {name} is not allowed"))
        .with(Fact::Function, name)
}
