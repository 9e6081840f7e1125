//! FROM items and joins.

use std::mem;
use std::sync::Arc;

use pg_query::NodeEnum;
use pg_query::protobuf::{Alias, JoinExpr, Node, RangeFunction, RangeSubselect, RangeVar};

use super::calls::check_sampling_method;
use super::columns::implied_name;
use super::model::Columns;
use super::{Field, Origin, Part, QueryId, Source, SourceId, Walk, inner, names, unknown};
use crate::problem::Problem;
use crate::rules::Relation;

/// What `*` stands for.
type Parts<'a> = Result<Vec<Part<'a>>, Problem>;

impl<'a> Walk<'a> {
    pub(super) fn from(&mut self, items: &'a [Node]) -> Parts<'a> {
        let mut parts = Vec::new();
        for item in items {
            parts.append(&mut self.item(Some(item))?);
        }
        Ok(parts)
    }

    fn item(&mut self, node: Option<&'a Node>) -> Parts<'a> {
        let source = match inner(node) {
            Some(NodeEnum::JoinExpr(join)) => return self.join(join),
            Some(NodeEnum::RangeTableSample(sample)) => {
                check_sampling_method(&sample.method)?;
                let parts = self.item(sample.relation.as_deref())?;
                self.visit(sample.args.iter().chain(sample.repeatable.as_deref()))?;
                return Ok(parts);
            }
            Some(NodeEnum::RangeVar(name)) => match self.with_query(name)? {
                Some(source) => source,
                None => self.table(name),
            },
            Some(NodeEnum::RangeSubselect(subquery)) => self.derived(subquery)?,
            Some(NodeEnum::RangeFunction(function)) => self.function_item(function)?,
            Some(NodeEnum::RangeTableFunc(xml)) => {
                self.visit(
                    xml.docexpr
                        .as_deref()
                        .into_iter()
                        .chain(xml.rowexpr.as_deref()),
                )?;
                self.visit(xml.namespaces.iter().chain(&xml.columns))?;
                opaque(Some("xmltable"), xml.alias.as_ref())
            }
            Some(NodeEnum::JsonTable(json)) => {
                self.json_value(json.context_item.as_deref())?;
                self.json_behaviours([json.on_error.as_deref()])?;
                self.visit(json.passing.iter().chain(&json.columns))?;
                opaque(Some("json_table"), json.alias.as_ref())
            }
            other => return Err(unknown(other)),
        };
        Ok(whole(self.add_source(source)?))
    }

    pub(super) fn table(&mut self, name: &'a RangeVar) -> Source<'a> {
        let mut source = opaque(Some(&name.relname), None);
        match self.relation(name) {
            Some(relation) => {
                if self.table_oids.insert(relation.oid) {
                    self.tables.push(relation.clone());
                }
                source.schema = Some(&relation.schema);
                source.columns = Columns::of(relation);
                source.origin = Origin::Table(relation);
            }
            None => self.met_unknown_name = true,
        }
        aliased(source, name.alias.as_ref())
    }

    fn relation(&mut self, name: &'a RangeVar) -> Option<&'a Arc<Relation>> {
        let (catalog, path) = (self.catalog, self.path);
        if !name.schemaname.is_empty() {
            return catalog.named(&name.schemaname, &name.relname);
        }
        match catalog.namesakes(&name.relname) {
            [] => None,
            // Postgres finds this one or none, whatever the path.
            [only] => Some(only),
            _ => {
                self.used_search_path = true;
                *self
                    .found_on_path
                    .entry(&name.relname)
                    .or_insert_with(|| catalog.on_path(path, &name.relname))
            }
        }
    }

    fn with_query(&mut self, name: &'a RangeVar) -> Result<Option<Source<'a>>, Problem> {
        if !name.schemaname.is_empty() {
            return Ok(None);
        }
        self.spend(
            self.levels
                .iter()
                .map(|level| 1 + level.with_queries.len())
                .sum(),
        )?;
        let mut visible = self
            .levels
            .iter_mut()
            .rev()
            .flat_map(|level| &mut level.with_queries);
        let Some(found) = visible.find(|query| query.name == name.relname) else {
            return Ok(None);
        };
        found.used_early |= found.query.is_none();
        let (query, aliases) = (found.query, found.aliases.clone());
        let mut source = opaque(Some(&name.relname), None);
        if let Some(query) = query {
            source = self.reading(
                query,
                source.name,
                aliases.len().max(column_aliases(name.alias.as_ref())),
            );
        }
        source.columns = source.columns.renamed(&aliases);
        Ok(Some(aliased(source, name.alias.as_ref())))
    }

    fn derived(&mut self, subquery: &'a RangeSubselect) -> Result<Source<'a>, Problem> {
        let out_of_sight = if subquery.lateral {
            Vec::new()
        } else {
            mem::take(&mut self.level().sources)
        };
        let query = self.subquery(subquery.subquery.as_deref())?;
        self.level().sources.extend(out_of_sight);
        let alias = subquery.alias.as_ref();
        Ok(aliased(
            self.reading(query, None, column_aliases(alias)),
            alias,
        ))
    }

    fn reading(&mut self, id: QueryId, name: Option<&'a str>, column_aliases: usize) -> Source<'a> {
        let query = &mut self.queries[id];
        // A name too many must stay an error, and not rename an added column.
        query.sealed |= column_aliases > query.columns.fields.len();
        Source {
            columns: query.columns.clone(),
            origin: Origin::Query(id),
            name,
            schema: None,
        }
    }

    fn function_item(&mut self, item: &'a RangeFunction) -> Result<Source<'a>, Problem> {
        // Each entry is a list of a call and its column definitions.
        self.visit(item.functions.iter().chain(&item.coldeflist))?;
        let first_call = match inner(item.functions.first()) {
            Some(NodeEnum::List(entry)) => {
                inner(entry.items.first()).filter(|call| matches!(call, NodeEnum::FuncCall(_)))
            }
            _ => None,
        };
        let mut source = opaque(implied_name(first_call), item.alias.as_ref());
        self.has_unnamed_function |= source.name.is_none();
        for definition in &item.coldeflist {
            if let Some(NodeEnum::ColumnDef(column)) = &definition.node {
                source
                    .columns
                    .fields
                    .push(Field::plain(Some(&column.colname)));
            }
        }
        Ok(source)
    }

    fn join(&mut self, join: &'a JoinExpr) -> Parts<'a> {
        let first = self.level().sources.len();
        let left = self.item(join.larg.as_deref())?;
        let right = self.item(join.rarg.as_deref())?;

        // ON sees only the two sides.
        let own = self.level().sources.split_off(first);
        self.spend(own.len())?;
        let earlier = mem::replace(&mut self.level().sources, own);
        self.visit(join.quals.as_deref())?;
        let own = mem::replace(&mut self.level().sources, earlier);

        let parts = self.merge(join, left, right)?;
        if let Some(alias) = &join.alias {
            // The alias hides the sides, so nothing inside can be named or added to.
            for source in own {
                self.seal(source);
            }
            let source = Source {
                columns: self.columns_of(&parts)?,
                ..opaque(None, None)
            };
            return Ok(whole(self.add_source(aliased(source, Some(alias)))?));
        }
        self.level().sources.extend(own);
        if let Some(alias) = &join.join_using_alias {
            let fields = names(&join.using_clause)
                .into_iter()
                .map(|name| Field::plain(Some(name)))
                .collect();
            let columns = Columns {
                fields,
                ..Columns::empty()
            };
            self.add_source(Source {
                columns,
                ..opaque(Some(&alias.aliasname), None)
            })?;
        }
        Ok(parts)
    }

    /// The columns of a join: those that USING or NATURAL merges, then the rest of each side.
    fn merge(
        &mut self,
        join: &'a JoinExpr,
        mut left: Vec<Part<'a>>,
        mut right: Vec<Part<'a>>,
    ) -> Parts<'a> {
        if !join.is_natural && join.using_clause.is_empty() {
            left.append(&mut right);
            return Ok(left);
        }
        let sides = [self.columns_of(&left)?, self.columns_of(&right)?];
        left.append(&mut right);
        let mut merged = names(&join.using_clause);
        if join.is_natural {
            self.spend(sides[0].fields.len() * sides[1].fields.len())?;
            merged = sides[0]
                .fields
                .iter()
                .filter_map(|field| field.name)
                .collect();
            merged.retain(|name| sides[1].find(name).next().is_some());
            for part in &left {
                if let Part::Source { id, .. } = part {
                    self.seal(*id);
                }
            }
            if !sides.iter().all(Columns::all_named) {
                for field in sides.iter().filter_map(Columns::first_hidden) {
                    field.check_visible(", and NATURAL JOIN could compare it; use ON")?;
                }
                left.insert(0, Part::Unknown);
            }
        }
        self.spend(
            merged.len()
                * (sides[0].fields.len()
                    + sides[1].fields.len()
                    + left.len() * super::STEPS_TO_KEEP_COLUMN),
        )?;
        for name in &merged {
            self.has_reserved_name |= name.starts_with(super::ADDED_COLUMN_PREFIX);
            sides
                .iter()
                .flat_map(|side| side.find(name))
                .try_for_each(|field| field.check_visible(""))?;
        }
        left.retain(|part| !matches!(part, Part::Merged { name, .. } if merged.contains(name)));
        for part in &mut left {
            if let Part::Source { without, .. } = part {
                without.extend(&merged);
            }
        }
        Ok(merged
            .into_iter()
            .map(|name| Part::Merged {
                name,
                unambiguous: false,
            })
            .chain(left)
            .collect())
    }
}

pub(super) fn whole<'a>(id: SourceId) -> Vec<Part<'a>> {
    vec![Part::Source {
        id,
        without: Vec::new(),
    }]
}

/// A FROM item whose columns are known only from its alias.
fn opaque<'a>(name: Option<&'a str>, alias: Option<&'a Alias>) -> Source<'a> {
    aliased(
        Source {
            name,
            schema: None,
            columns: Columns::default(),
            origin: Origin::Other,
        },
        alias,
    )
}

fn aliased<'a>(source: Source<'a>, alias: Option<&'a Alias>) -> Source<'a> {
    let Some(alias) = alias else { return source };
    let columns = source.columns.renamed(&names(&alias.colnames));
    Source {
        name: Some(&alias.aliasname),
        schema: None,
        columns,
        origin: source.origin,
    }
}

fn column_aliases(alias: Option<&Alias>) -> usize {
    alias.map_or(0, |alias| alias.colnames.len())
}
