//! SELECT, VALUES, set operations and WITH.

use pg_query::NodeEnum;
use pg_query::protobuf::a_const::Val;
use pg_query::protobuf::{Node, SelectStmt, WithClause};

use super::model::{Columns, Level, WithQuery};
use super::{Field, Query, QueryId, Spot, Visited, Walk, inner, names, unknown};
use crate::problem::{Cause, Problem};

impl<'a> Walk<'a> {
    pub fn subquery(&mut self, node: Option<&'a Node>) -> Result<QueryId, Problem> {
        match inner(node) {
            Some(NodeEnum::SelectStmt(select)) => self.select(select),
            Some(
                NodeEnum::InsertStmt(_)
                | NodeEnum::UpdateStmt(_)
                | NodeEnum::DeleteStmt(_)
                | NodeEnum::MergeStmt(_),
            ) => Err(Problem::new(Cause::DataModifyingWith)),
            other => Err(unknown(other)),
        }
    }

    pub fn select(&mut self, select: &'a SelectStmt) -> Result<QueryId, Problem> {
        if select.into_clause.is_some() {
            return Err(Problem::new(Cause::SelectInto));
        }
        self.locks_rows |= !select.locking_clause.is_empty();
        self.levels.push(Level::default());
        self.with(select.with_clause.as_ref())?;
        let (columns, stars) = self.output(select)?;
        self.keep(&columns)?;

        let mut ordinals_fit = true;
        for key in select.sort_clause.iter().chain(&select.distinct_clause) {
            ordinals_fit &= self.sort_key(key, &columns)?;
        }
        self.visit(
            select
                .window_clause
                .iter()
                .chain(select.having_clause.as_deref()),
        )?;
        self.level().in_output = false;
        self.visit(
            select
                .group_clause
                .iter()
                .chain(select.where_clause.as_deref()),
        )?;
        self.visit(
            select
                .limit_count
                .as_deref()
                .into_iter()
                .chain(select.limit_offset.as_deref()),
        )?;

        let level = self.levels.pop().unwrap_or_default();
        let id = self.queries.len();
        let end = end_of_targets(select);
        for star in stars {
            self.stars[star].query = Some(id);
            if let Some(spot @ Spot::TableCommand(_)) = end {
                self.stars[star].spot = spot;
            }
        }
        let end = end.filter(|_| keeps_rows_apart(select) && !level.aggregated && ordinals_fit);
        self.queries.push(Query {
            columns,
            sources: level.sources,
            end,
            sealed: false,
        });
        Ok(id)
    }

    fn output(&mut self, select: &'a SelectStmt) -> Result<(Columns<'a>, Vec<usize>), Problem> {
        if let (Some(left), Some(right)) = (&select.larg, &select.rarg) {
            let left = self.select(left)?;
            self.select(right)?;
            return Ok((self.queries[left].columns.clone(), Vec::new()));
        }
        if let Some(NodeEnum::List(row)) = inner(select.values_lists.first()) {
            self.visit(&select.values_lists)?;
            let expands = |item: &Node| {
                matches!(
                    item.node,
                    Some(NodeEnum::ColumnRef(_) | NodeEnum::AIndirection(_))
                )
            };
            let fields = vec![Field::plain(None); row.items.len()];
            return Ok((
                Columns {
                    fields,
                    complete: !row.items.iter().any(expands),
                    from_catalog: false,
                },
                Vec::new(),
            ));
        }
        let everything = self.from(&select.from_clause)?;
        self.level().in_output = true;
        self.targets(&select.target_list, &everything)
    }

    /// A key of ORDER BY or DISTINCT ON, where a bare name means an output column first. False for a
    /// column number that added columns could turn from an error into a valid key.
    fn sort_key(&mut self, node: &'a Node, output: &Columns) -> Result<bool, Problem> {
        let key = match &node.node {
            Some(NodeEnum::SortBy(sort)) => {
                self.operator(&sort.use_op)?;
                sort.node.as_deref()
            }
            _ => Some(node),
        };
        self.spend(output.fields.len())?;
        match inner(key) {
            Some(NodeEnum::AConst(constant)) => {
                self.ordinals.push(constant.location);
                let Some(Val::Ival(number)) = &constant.val else {
                    return Ok(true);
                };
                Ok(usize::try_from(number.ival).is_ok_and(|number| number <= output.fields.len()))
            }
            Some(NodeEnum::ColumnRef(reference)) if matches!(names(&reference.fields)[..], [name] if reference.fields.len() == 1 && output.find(name).next().is_some()) => {
                Ok(true)
            }
            _ => self.visit(key).map(|()| true),
        }
    }

    /// Walks a WITH clause and makes its queries visible at the current level.
    pub(super) fn with(&mut self, clause: Option<&'a WithClause>) -> Visited {
        let Some(clause) = clause else { return Ok(()) };
        let definitions = clause.ctes.iter().map(|node| match &node.node {
            Some(NodeEnum::CommonTableExpr(definition)) => Ok(definition),
            other => Err(unknown(other.as_ref())),
        });
        let definitions = definitions.collect::<Result<Vec<_>, _>>()?;
        let mut entries = definitions.iter().map(|definition| WithQuery {
            name: &definition.ctename,
            aliases: names(&definition.aliascolnames),
            query: None,
            used_early: false,
        });
        if clause.recursive {
            self.level().with_queries.extend(&mut entries);
        }
        for (index, definition) in definitions.iter().enumerate() {
            let id = self.subquery(definition.ctequery.as_deref())?;
            if let Some(cycle) = &definition.cycle_clause {
                self.visit(
                    cycle
                        .cycle_mark_value
                        .as_deref()
                        .into_iter()
                        .chain(cycle.cycle_mark_default.as_deref()),
                )?;
            }
            let visible = &mut self.level().with_queries;
            visible.extend(entries.next());
            visible[index].query = Some(id);
            let used_early = visible[index].used_early;
            let query = &mut self.queries[id];
            query.sealed |= used_early;
            query.columns.complete &=
                definition.search_clause.is_none() && definition.cycle_clause.is_none();
        }
        Ok(())
    }
}

/// Whether each result row comes from one row of each FROM item, aggregates aside.
fn keeps_rows_apart(select: &SelectStmt) -> bool {
    // DISTINCT is a list of one empty node. DISTINCT ON picks whole rows, so they can be tracked.
    let is_distinct = select.distinct_clause.iter().any(|key| key.node.is_none());
    !is_distinct && select.group_clause.is_empty() && select.having_clause.is_none()
}

fn end_of_targets(select: &SelectStmt) -> Option<Spot> {
    let Some(NodeEnum::ResTarget(last)) = inner(select.target_list.last()) else {
        return None;
    };
    match inner(select.from_clause.first())? {
        NodeEnum::RangeVar(table) if last.location < 0 => Some(Spot::TableCommand(table.location)),
        _ => Some(Spot::Target(last.location)),
    }
}
