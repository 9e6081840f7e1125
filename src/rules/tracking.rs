//! The expressions that select a row's version and key, for the stale-read check.

use super::walk::Source;
use super::{Relation, Tracked, quoted};

const XID_BYTES: u8 = 4;

/// A table in a FROM clause.
pub struct Reading<'r, 'a> {
    pub table: &'r Relation,
    pub source: &'r Source<'a>,
    /// What the query calls it, as SQL.
    pub qualifier: &'r str,
    pub as_text: bool,
}

impl Reading<'_, '_> {
    /// One group for each key that its rows can have, and none if they cannot be tracked.
    pub fn expressions(&self) -> Vec<(Tracked, Vec<String>)> {
        let is_shadowed = |name| self.source.columns.find(name).next().is_some();
        if !(self.table.versioned && self.table.changeable)
            || ["xmin", "tableoid"].into_iter().any(is_shadowed)
        {
            return Vec::new();
        }
        let keys = self.table.keys().into_iter();
        keys.filter_map(|key| self.group(key)).collect()
    }

    fn group(&self, key: &[String]) -> Option<(Tracked, Vec<String>)> {
        let parts = key.iter().map(|name| self.key_part(name));
        let all = [Some(self.version(key))].into_iter().chain(parts);
        let (expressions, integer_bytes) = all.collect::<Option<_>>()?;
        let tracked = Tracked {
            table: self.table.root,
            key_columns: key.len(),
            integer_bytes,
        };
        Some((tracked, expressions))
    }

    fn version(&self, key: &[String]) -> (String, u8) {
        let qualifier = self.qualifier;
        if !self.table.heirs.is_empty() {
            (self.version_in_family(key), 0)
        } else if self.as_text {
            (format!("{qualifier}.xmin::pg_catalog.text"), 0)
        } else {
            (format!("{qualifier}.xmin"), XID_BYTES)
        }
    }

    /// Null for a row of a table that goes by another key.
    fn version_in_family(&self, key: &[String]) -> String {
        let qualifier = self.qualifier;
        let version = format!(
            "pg_catalog.textcat({qualifier}.xmin::pg_catalog.text, pg_catalog.concat('@', {qualifier}.tableoid))"
        );
        let others = self.table.keyed_otherwise(key).map(|oid| oid.to_string());
        let oids = others.collect::<Vec<_>>().join(",");
        if oids.is_empty() {
            return version;
        }
        format!(
            "CASE WHEN {qualifier}.tableoid OPERATOR(pg_catalog.<>) ALL ('{{{oids}}}'::pg_catalog.oid[]) THEN {version} END"
        )
    }

    /// `None` if the column cannot be selected.
    fn key_part(&self, name: &str) -> Option<(String, u8)> {
        let (stored, named) = (&self.table.columns, &self.source.columns);
        let position = stored.iter().position(|column| column.name == name)?;
        let column = Some(&stored[position]).filter(|column| column.readable)?;
        // An alias list can have renamed it.
        let name = named.fields[position]
            .name
            .filter(|name| named.find(name).count() == 1)?;
        let value = format!("{}.{}", self.qualifier, quoted(name));
        Some(if column.integer_bytes > 0 && !self.as_text {
            (value, column.integer_bytes)
        } else if column.casts_exactly {
            (format!("{value}::pg_catalog.text"), 0)
        } else {
            (format!("basalt.exact_text({value})"), 0)
        })
    }
}
