//! INSERT, UPDATE and DELETE.

use pg_query::NodeEnum;
use pg_query::protobuf::{
    DeleteStmt, InsertStmt, Node, OnConflictClause, RangeVar, ReturningClause, UpdateStmt,
};

use super::from::whole;
use super::{Origin, Part, Source, SourceId, Visited, Walk, unknown};
use crate::problem::Problem;
use crate::rules::{Op, Write};

impl<'a> Walk<'a> {
    pub fn insert(&mut self, insert: &'a InsertStmt) -> Result<Write, Problem> {
        self.is_write = true;
        self.with(insert.with_clause.as_ref())?;
        let rows = insert
            .select_stmt
            .as_deref()
            .map(|rows| self.subquery(Some(rows)))
            .transpose()?;
        let target = self.target(insert.relation.as_ref())?;
        self.assignments(target, &insert.cols)?;
        if let Some(rows) = rows.filter(|_| insert.cols.is_empty()) {
            // With no column list, values go to the table's columns in order.
            let values = &self.queries[rows].columns;
            let count = if values.complete {
                values.fields.len()
            } else {
                usize::MAX
            };
            for field in self.sources[target].columns.fields.iter().take(count) {
                field.check_visible(", and an INSERT with no column list would set it")?;
            }
        }
        if let Some(clause) = &insert.on_conflict_clause {
            self.on_conflict(target, clause)?;
        }
        self.finish(
            Op::Insert,
            target,
            insert.returning_clause.as_ref(),
            Vec::new(),
        )
    }

    pub fn update(&mut self, update: &'a UpdateStmt) -> Result<Write, Problem> {
        self.is_write = true;
        self.with(update.with_clause.as_ref())?;
        let target = self.target(update.relation.as_ref())?;
        let others = self.from(&update.from_clause)?;
        self.assignments(target, &update.target_list)?;
        self.visit(update.where_clause.as_deref())?;
        self.finish(Op::Update, target, update.returning_clause.as_ref(), others)
    }

    pub fn delete(&mut self, delete: &'a DeleteStmt) -> Result<Write, Problem> {
        self.is_write = true;
        self.with(delete.with_clause.as_ref())?;
        let target = self.target(delete.relation.as_ref())?;
        let others = self.from(&delete.using_clause)?;
        self.visit(delete.where_clause.as_deref())?;
        self.finish(Op::Delete, target, delete.returning_clause.as_ref(), others)
    }

    /// A write's target is always a table, even if a WITH query has its name.
    fn target(&mut self, name: Option<&'a RangeVar>) -> Result<SourceId, Problem> {
        let source = self.table(name.ok_or_else(|| unknown(None))?);
        self.add_source(source)
    }

    /// Walks a column list or a SET list.
    fn assignments(&mut self, target: SourceId, list: &'a [Node]) -> Visited {
        self.visit(list)?;
        for node in list {
            let Some(NodeEnum::ResTarget(column)) = &node.node else {
                return Err(unknown(node.node.as_ref()));
            };
            self.target_column(target, &column.name)?;
        }
        Ok(())
    }

    fn target_column(&mut self, target: SourceId, name: &str) -> Visited {
        self.spend(self.sources[target].columns.fields.len())?;
        self.sources[target]
            .columns
            .find(name)
            .try_for_each(|field| field.check_visible(""))
    }

    fn on_conflict(&mut self, target: SourceId, clause: &'a OnConflictClause) -> Visited {
        if let Some(index) = &clause.infer {
            for node in &index.index_elems {
                let Some(NodeEnum::IndexElem(key)) = &node.node else {
                    return Err(unknown(node.node.as_ref()));
                };
                self.target_column(target, &key.name)?;
                self.visit(key.expr.as_deref().into_iter().chain(&key.opclassopts))?;
            }
            self.visit(index.where_clause.as_deref())?;
        }
        let visible = self.level().sources.clone();
        self.add_other_name(target, "excluded")?;
        self.assignments(target, &clause.target_list)?;
        self.visit(clause.where_clause.as_deref())?;
        self.level().sources = visible;
        Ok(())
    }

    /// Adds a name for a version of the target's row. A FROM item of that name comes first.
    fn add_other_name(&mut self, target: SourceId, name: &'a str) -> Visited {
        let columns = self.sources[target].columns.clone();
        self.add_source(Source {
            name: Some(name),
            schema: None,
            columns,
            origin: Origin::Other,
        })?;
        self.level().sources.rotate_right(1);
        Ok(())
    }

    fn finish(
        &mut self,
        op: Op,
        target: SourceId,
        returning: Option<&'a ReturningClause>,
        mut others: Vec<Part<'a>>,
    ) -> Result<Write, Problem> {
        if let Some(returning) = returning {
            self.add_other_name(target, "old")?;
            self.add_other_name(target, "new")?;
            for node in &returning.options {
                let Some(NodeEnum::ReturningOption(name)) = &node.node else {
                    return Err(unknown(node.node.as_ref()));
                };
                self.add_other_name(target, &name.value)?;
            }
            let mut everything = whole(target);
            everything.append(&mut others);
            self.targets(&returning.exprs, &everything)?;
        }
        let table = match self.sources[target].origin {
            Origin::Table(table) => Some(table.clone()),
            _ => None,
        };
        Ok(Write {
            op,
            table,
            returning: returning.is_some(),
        })
    }
}
