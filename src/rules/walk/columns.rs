//! Column references and `*`.

use pg_query::NodeEnum;
use pg_query::protobuf::{ColumnRef, Node, ResTarget};

use super::model::Columns;
use super::{
    ADDED_COLUMN_PREFIX, Field, Origin, Part, SourceId, Spot, Star, Visited, Walk, inner, name,
    names, unknown,
};
use crate::problem::Problem;

impl<'a> Walk<'a> {
    pub(super) fn column_reference(&mut self, reference: &'a ColumnRef) -> Visited {
        self.column_references += 1;
        let parts = names(&reference.fields);
        self.has_reserved_name |= parts
            .iter()
            .any(|part| part.starts_with(ADDED_COLUMN_PREFIX));
        match parts[..] {
            _ if is_star(&reference.fields) => match self.qualifier(&parts)? {
                Some(source) => self.whole_row(source),
                None => Ok(()),
            },
            [name] => self.bare_name(name),
            [ref qualifier @ .., name] => self.qualified_name(qualifier, name),
            [] => Ok(()),
        }
    }

    /// A column of any FROM item in sight or, failing that, a whole row.
    fn bare_name(&mut self, name: &str) -> Visited {
        let is_column = self.find_column(name)?;
        match self.qualifier(&[name])? {
            Some(source) if is_column => self.seal(source),
            Some(source) => self.whole_row(source)?,
            // No outer query has it, so it is a column of a function in this one, or an error.
            None if !is_column && self.knows_outer_columns() => self.level().references += 1,
            None => {}
        }
        Ok(())
    }

    fn knows_outer_columns(&self) -> bool {
        let outer = self.levels.iter().rev().skip(1);
        outer
            .flat_map(|level| &level.sources)
            .all(|source| self.sources[*source].columns.all_named())
    }

    fn find_column(&mut self, name: &str) -> Result<bool, Problem> {
        for depth in (0..self.levels.len()).rev() {
            let (mut found, mut steps) = (false, 1);
            for source in &self.levels[depth].sources {
                let columns = &self.sources[*source].columns;
                steps += 1 + columns.fields.len();
                for field in columns.find(name) {
                    field.check_visible("")?;
                    found = true;
                }
            }
            self.spend(steps)?;
            if found {
                self.levels[depth].references += 1;
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn qualified_name(&mut self, qualifier: &[&str], name: &str) -> Visited {
        let Some(source) = self.qualifier(qualifier)? else {
            return self.attribute(name);
        };
        self.spend(self.sources[source].columns.fields.len())?;
        let mut is_column = false;
        for field in self.sources[source].columns.find(name) {
            field.check_visible("")?;
            is_column = true;
        }
        if !is_column && self.catalog.functions.as_attribute(name).known {
            self.whole_row(source)?;
        }
        if is_column && !self.has_unnamed_function {
            Ok(())
        } else {
            self.attribute(name)
        }
    }

    /// The FROM item that `table` or `schema.table` means here.
    fn qualifier(&mut self, parts: &[&str]) -> Result<Option<SourceId>, Problem> {
        let (schema, name) = match *parts {
            [] => return Ok(None),
            [name] => (None, name),
            [.., schema, name] => (Some(schema), name),
        };
        for depth in (0..self.levels.len()).rev() {
            self.spend(1 + self.levels[depth].sources.len())?;
            let found = self.levels[depth].sources.iter().copied().rfind(|id| {
                let source = &self.sources[*id];
                source.name == Some(name) && (schema.is_none() || source.schema == schema)
            });
            if found.is_some() {
                self.levels[depth].references += 1;
                return Ok(found);
            }
        }
        Ok(None)
    }

    fn whole_row(&mut self, source: SourceId) -> Visited {
        self.seal(source);
        self.spend(self.sources[source].columns.fields.len())?;
        match self.sources[source].columns.first_hidden() {
            Some(field) => field.check_visible(
                ", and a whole row would include it; name the columns that you need",
            ),
            None => Ok(()),
        }
    }

    pub(super) fn seal(&mut self, source: SourceId) {
        if let Origin::Query(query) = self.sources[source].origin {
            self.queries[query].sealed = true;
        }
    }

    /// Walks a select or RETURNING list, in which `*` stands for `everything`. Gives its columns and
    /// the numbers of its stars.
    pub(super) fn targets(
        &mut self,
        targets: &'a [Node],
        everything: &[Part<'a>],
    ) -> Result<(Columns<'a>, Vec<usize>), Problem> {
        let (mut columns, mut stars) = (Columns::empty(), Vec::new());
        for (index, node) in targets.iter().enumerate() {
            let Some(NodeEnum::ResTarget(target)) = &node.node else {
                return Err(unknown(node.node.as_ref()));
            };
            if let Some(parts) = self.star_parts(target, everything)? {
                let mut covered = self.columns_of(&parts)?;
                covered.fields.retain(|field| field.hidden.is_none());
                columns.fields.append(&mut covered.fields);
                columns.complete &= covered.complete;
                columns.from_catalog |= covered.from_catalog;
                stars.push(self.stars.len());
                let is_last_target = index + 1 == targets.len();
                self.stars.push(Star {
                    spot: Spot::Target(target.location),
                    query: None,
                    is_last_target,
                    parts,
                });
                continue;
            }
            self.visit(target.val.as_deref())?;
            match inner(target.val.as_deref()) {
                Some(NodeEnum::ColumnRef(reference)) if is_star(&reference.fields) => {
                    columns.complete = false;
                }
                Some(NodeEnum::AIndirection(e)) if is_star(&e.indirection) => {
                    columns.complete = false;
                }
                value if target.name.is_empty() => {
                    columns.fields.push(Field::plain(implied_name(value)));
                }
                _ => columns.fields.push(Field::plain(Some(&target.name))),
            }
        }
        Ok((columns, stars))
    }

    /// What the target stands for, if it is exactly `*` or `name.*`.
    fn star_parts(
        &mut self,
        target: &'a ResTarget,
        everything: &[Part<'a>],
    ) -> Result<Option<Vec<Part<'a>>>, Problem> {
        let Some(NodeEnum::ColumnRef(reference)) = inner(target.val.as_deref()) else {
            return Ok(None);
        };
        if !is_star(&reference.fields)
            || !target.name.is_empty()
            || target.location != reference.location
        {
            return Ok(None);
        }
        self.column_references += 1;
        let qualifier = names(&reference.fields);
        if !qualifier.is_empty() {
            return Ok(self.qualifier(&qualifier)?.map(|id| {
                vec![Part::Source {
                    id,
                    without: Vec::new(),
                }]
            }));
        }
        let all = self.columns_of(everything)?;
        let mut parts = everything.to_vec();
        for part in &mut parts {
            if let Part::Merged { name, unambiguous } = part {
                self.spend(all.fields.len())?;
                *unambiguous = all.all_named() && all.find(name).count() == 1;
            }
        }
        Ok(Some(parts))
    }

    pub(super) fn columns_of(&mut self, parts: &[Part<'a>]) -> Result<Columns<'a>, Problem> {
        let mut all = Columns::empty();
        for part in parts {
            self.spend(super::STEPS_TO_KEEP_COLUMN)?;
            match part {
                Part::Merged { name, .. } => all.fields.push(Field::plain(Some(name))),
                Part::Unknown => all.complete = false,
                Part::Source { id, without } => {
                    let width = self.sources[*id].columns.fields.len();
                    self.spend((1 + width) * (super::STEPS_TO_KEEP_COLUMN + without.len()))?;
                    let columns = &self.sources[*id].columns;
                    let kept =
                        |field: &&Field| field.name.is_none_or(|name| !without.contains(&name));
                    all.fields.extend(columns.fields.iter().filter(kept));
                    all.complete &= if without.is_empty() {
                        columns.complete
                    } else {
                        columns.all_named()
                    };
                    all.from_catalog |= columns.from_catalog;
                }
            }
        }
        Ok(all)
    }
}

fn is_star(fields: &[Node]) -> bool {
    matches!(inner(fields.last()), Some(NodeEnum::AStar(_)))
}

/// The name that Postgres gives a column without `AS`, in the cases that all versions agree on.
pub(super) fn implied_name(value: Option<&NodeEnum>) -> Option<&str> {
    match value? {
        NodeEnum::ColumnRef(reference) => reference.fields.iter().rev().find_map(name),
        NodeEnum::FuncCall(call) => name(call.funcname.last()?),
        NodeEnum::AIndirection(e) => e
            .indirection
            .iter()
            .rev()
            .find_map(name)
            .or_else(|| implied_name(inner(e.arg.as_deref()))),
        NodeEnum::TypeCast(cast) => implied_name(inner(cast.arg.as_deref())),
        NodeEnum::CollateClause(collate) => implied_name(inner(collate.arg.as_deref())),
        NodeEnum::CoalesceExpr(_) => Some("coalesce"),
        _ => None,
    }
}
