//! Expressions: each kind of node, and all of its children.

use pg_query::NodeEnum;
use pg_query::protobuf::{
    JsonAggConstructor, JsonBehavior, JsonFuncExpr, JsonKeyValue, JsonOutput, JsonValueExpr, Node,
    TypeName, WindowDef,
};

use super::{Visited, Walk, unknown};

impl<'a> Walk<'a> {
    /// Takes a list of nodes, or the `as_deref()` of an optional one.
    pub(super) fn visit(&mut self, nodes: impl IntoIterator<Item = &'a Node>) -> Visited {
        nodes
            .into_iter()
            .filter_map(|node| node.node.as_ref())
            .try_for_each(|node| self.expression(node))
    }

    fn expression(&mut self, node: &'a NodeEnum) -> Visited {
        match node {
            NodeEnum::AConst(_)
            | NodeEnum::AStar(_)
            | NodeEnum::CurrentOfExpr(_)
            | NodeEnum::ParamRef(_)
            | NodeEnum::SetToDefault(_)
            | NodeEnum::SqlvalueFunction(_)
            | NodeEnum::String(_) => Ok(()),
            NodeEnum::ColumnRef(reference) => self.column_reference(reference),
            NodeEnum::AIndirection(indirection) => self.indirection(indirection),
            NodeEnum::FuncCall(call) => self.call(call),
            NodeEnum::AExpr(e) => {
                self.operator(&e.name)?;
                self.visit(e.lexpr.as_deref().into_iter().chain(e.rexpr.as_deref()))
            }
            NodeEnum::SubLink(link) => {
                self.operator(&link.oper_name)?;
                self.visit(link.testexpr.as_deref())?;
                self.subquery(link.subselect.as_deref()).map(drop)
            }
            NodeEnum::SortBy(sort) => {
                self.operator(&sort.use_op)?;
                self.visit(sort.node.as_deref())
            }
            NodeEnum::TypeCast(cast) => self.typed(cast.arg.as_deref(), cast.type_name.as_ref()),
            NodeEnum::XmlSerialize(e) => self.typed(e.expr.as_deref(), e.type_name.as_ref()),
            NodeEnum::ColumnDef(column) => self.typed(None, column.type_name.as_ref()),
            NodeEnum::RangeTableFuncCol(column) => {
                self.visit(column.coldefexpr.as_deref())?;
                self.typed(column.colexpr.as_deref(), column.type_name.as_ref())
            }
            NodeEnum::GroupingFunc(grouping) => self.aggregate(|walk| walk.visit(&grouping.args)),
            NodeEnum::WindowDef(window) => self.window(window),
            NodeEnum::CaseExpr(e) => self.visit(
                e.arg
                    .as_deref()
                    .into_iter()
                    .chain(&e.args)
                    .chain(e.defresult.as_deref()),
            ),
            NodeEnum::CaseWhen(e) => {
                self.visit(e.expr.as_deref().into_iter().chain(e.result.as_deref()))
            }
            NodeEnum::AIndices(e) => {
                self.visit(e.lidx.as_deref().into_iter().chain(e.uidx.as_deref()))
            }
            NodeEnum::ResTarget(e) => self.visit(e.indirection.iter().chain(e.val.as_deref())),
            NodeEnum::XmlExpr(e) => self.visit(e.named_args.iter().chain(&e.args)),
            NodeEnum::AArrayExpr(e) => self.visit(&e.elements),
            NodeEnum::BoolExpr(e) => self.visit(&e.args),
            NodeEnum::BooleanTest(e) => self.visit(e.arg.as_deref()),
            NodeEnum::CoalesceExpr(e) => self.visit(&e.args),
            NodeEnum::CollateClause(e) => self.visit(e.arg.as_deref()),
            NodeEnum::GroupingSet(e) => self.visit(&e.content),
            NodeEnum::List(list) => self.visit(&list.items),
            NodeEnum::MinMaxExpr(e) => self.visit(&e.args),
            // Each column of `SET (a, b) = source` has a copy of the source.
            NodeEnum::MultiAssignRef(e) => self.visit(e.source.as_deref().filter(|_| e.colno == 1)),
            NodeEnum::NamedArgExpr(e) => self.visit(e.arg.as_deref()),
            NodeEnum::NullTest(e) => self.visit(e.arg.as_deref()),
            NodeEnum::RowExpr(e) => self.visit(&e.args),
            other => self.json(other),
        }
    }

    fn typed(&mut self, value: Option<&'a Node>, to: Option<&'a TypeName>) -> Visited {
        self.visit(value)?;
        self.visit(to.into_iter().flat_map(|to| &to.typmods))
    }

    pub(super) fn window(&mut self, window: &'a WindowDef) -> Visited {
        self.visit(window.partition_clause.iter().chain(&window.order_clause))?;
        self.visit(
            window
                .start_offset
                .as_deref()
                .into_iter()
                .chain(window.end_offset.as_deref()),
        )
    }

    /// SQL/JSON. Before Postgres 16 or 17 its keywords are plain names, so `json_value(…)` calls
    /// whatever function has that name.
    fn json(&mut self, node: &'a NodeEnum) -> Visited {
        let (keyword, output) = match node {
            NodeEnum::JsonValueExpr(e) => return self.json_value(Some(e)),
            NodeEnum::JsonArgument(e) => return self.json_value(e.val.as_deref()),
            NodeEnum::JsonKeyValue(pair) => return self.json_pair(Some(pair)),
            NodeEnum::JsonIsPredicate(e) => return self.visit(e.expr.as_deref()),
            NodeEnum::JsonTableColumn(column) => {
                self.json_behaviours([column.on_empty.as_deref(), column.on_error.as_deref()])?;
                self.visit(&column.columns)?;
                return self.typed(None, column.type_name.as_ref());
            }
            NodeEnum::JsonFuncExpr(e) => (self.json_function(e)?, &e.output),
            NodeEnum::JsonParseExpr(e) => (
                self.json_value(e.expr.as_deref()).map(|()| "json")?,
                &e.output,
            ),
            NodeEnum::JsonScalarExpr(e) => (
                self.visit(e.expr.as_deref()).map(|()| "json_scalar")?,
                &e.output,
            ),
            NodeEnum::JsonSerializeExpr(e) => (
                self.json_value(e.expr.as_deref())
                    .map(|()| "json_serialize")?,
                &e.output,
            ),
            NodeEnum::JsonObjectConstructor(e) => {
                (self.visit(&e.exprs).map(|()| "json_object")?, &e.output)
            }
            NodeEnum::JsonArrayConstructor(e) => {
                (self.visit(&e.exprs).map(|()| "json_array")?, &e.output)
            }
            NodeEnum::JsonArrayQueryConstructor(e) => (
                self.subquery(e.query.as_deref()).map(|_| "json_array")?,
                &e.output,
            ),
            NodeEnum::JsonObjectAgg(e) => {
                return self.json_aggregate("json_objectagg", e.constructor.as_deref(), |walk| {
                    walk.json_pair(e.arg.as_deref())
                });
            }
            NodeEnum::JsonArrayAgg(e) => {
                return self.json_aggregate("json_arrayagg", e.constructor.as_deref(), |walk| {
                    walk.json_value(e.arg.as_deref())
                });
            }
            other => return Err(unknown(Some(other))),
        };
        self.json_result(keyword, output.as_ref())
    }

    fn json_result(&mut self, keyword: &str, output: Option<&'a JsonOutput>) -> Visited {
        self.function(None, keyword)?;
        self.typed(None, output.and_then(|output| output.type_name.as_ref()))
    }

    fn json_function(
        &mut self,
        function: &'a JsonFuncExpr,
    ) -> Result<&'static str, crate::problem::Problem> {
        use pg_query::protobuf::JsonExprOp;
        self.json_value(function.context_item.as_deref())?;
        self.visit(
            function
                .pathspec
                .as_deref()
                .into_iter()
                .chain(&function.passing),
        )?;
        self.json_behaviours([function.on_empty.as_deref(), function.on_error.as_deref()])?;
        Ok(match function.op() {
            JsonExprOp::JsonExistsOp => "json_exists",
            JsonExprOp::JsonQueryOp => "json_query",
            _ => "json_value",
        })
    }

    fn json_aggregate(
        &mut self,
        keyword: &str,
        clauses: Option<&'a JsonAggConstructor>,
        argument: impl FnOnce(&mut Self) -> Visited,
    ) -> Visited {
        let clauses = clauses.ok_or_else(|| unknown(None))?;
        self.json_result(keyword, clauses.output.as_ref())?;
        let arguments = |walk: &mut Self| {
            argument(walk)?;
            walk.visit(
                clauses
                    .agg_order
                    .iter()
                    .chain(clauses.agg_filter.as_deref()),
            )
        };
        match &clauses.over {
            Some(window) => self.window(window).and_then(|()| arguments(self)),
            None => self.aggregate(arguments),
        }
    }

    fn json_pair(&mut self, pair: Option<&'a JsonKeyValue>) -> Visited {
        self.visit(pair.and_then(|pair| pair.key.as_deref()))?;
        self.json_value(pair.and_then(|pair| pair.value.as_deref()))
    }

    pub(super) fn json_value(&mut self, value: Option<&'a JsonValueExpr>) -> Visited {
        self.visit(value.and_then(|value| value.raw_expr.as_deref()))
    }

    pub(super) fn json_behaviours<const N: usize>(
        &mut self,
        behaviours: [Option<&'a JsonBehavior>; N],
    ) -> Visited {
        self.visit(
            behaviours
                .into_iter()
                .filter_map(|behaviour| behaviour?.expr.as_deref()),
        )
    }
}
