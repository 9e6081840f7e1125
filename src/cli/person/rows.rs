//! One row's change as a diff.

use console::{Style, measure_text_width, style};
use serde_json::{Map, Value};

use super::brief;
use crate::cli::terminal::visible;

/// Values by the names of their columns.
pub type Row = Map<String, Value>;

#[derive(Default)]
pub struct RowDiff<'a> {
    pub table: &'a str,
    /// `INSERT`, `UPDATE` or `DELETE`. Anything else is a row that stays as it is.
    pub op: &'a str,
    pub key: Option<&'a Row>,
    pub before: Option<&'a Row>,
    pub after: Option<&'a Row>,
    /// The table's order, where it is known.
    pub columns: &'a [String],
    /// Columns whose final value the database chooses, so that it is not signed.
    pub unsigned: &'a [String],
    pub notes: Vec<String>,
}

/// Whatever a person signs is shown whole.
#[derive(Clone, Copy)]
pub enum Values {
    Whole,
    Shortened,
}

const SHORTENED_CHARACTERS: usize = 120;

impl RowDiff<'_> {
    pub fn print(&self, values: Values) {
        for line in self.lines(values) {
            println!("  {line}");
        }
    }

    fn lines(&self, values: Values) -> Vec<String> {
        let (mark, look) = match self.op {
            "INSERT" => ('+', Style::new().green()),
            "UPDATE" => ('~', Style::new().yellow()),
            "DELETE" => ('-', Style::new().red()),
            _ => ('=', Style::new().dim()),
        };
        let mut heading = vec![
            look.apply_to(format!("{mark} {}", visible(self.table)))
                .to_string(),
        ];
        let key = self.key.into_iter().flatten();
        heading
            .extend(key.map(|(name, value)| format!("{}={}", visible(name), show(value, values))));
        let cells = self.cells(values);
        let mut notes = self.notes.clone();
        if cells.is_empty() && self.before.is_some() && self.after.is_some() {
            notes.push("no change in the visible columns".to_owned());
        }
        if !notes.is_empty() {
            heading.push(
                style(format!("({})", visible(&notes.join(", "))))
                    .dim()
                    .to_string(),
            );
        }
        let width = cells
            .iter()
            .map(|(name, _)| measure_text_width(name))
            .max()
            .unwrap_or(0);
        let cells = cells.iter().map(|(name, change)| {
            format!(
                "    {name}{}  {change}",
                " ".repeat(width - measure_text_width(name))
            )
        });
        std::iter::once(heading.join(" ")).chain(cells).collect()
    }

    /// The columns that change, less the key of a whole row, which the heading has.
    fn cells(&self, values: Values) -> Vec<(String, String)> {
        let (before, after) = (self.before, self.after);
        let mut names: Vec<&String> = after.or(before).into_iter().flat_map(Map::keys).collect();
        names.sort_by_cached_key(|name| self.columns.iter().position(|column| column == *name));
        let cell = |name: &String| {
            let is_unsigned = self.unsigned.contains(name);
            let is_in_heading = self.key.is_some_and(|key| key.contains_key(name));
            let [old, new] = [before, after].map(|row| row.and_then(|row| row.get(name)));
            let red = |value| style(show(value, values)).red();
            let green = |value| style(show(value, values)).green();
            let mut change = match (old, new) {
                (Some(old), Some(new)) if old != new => format!("{} → {}", red(old), green(new)),
                (_, Some(new)) if is_unsigned => green(new).to_string(),
                (Some(old), None) if !is_in_heading => red(old).to_string(),
                (None, Some(new)) if !is_in_heading => green(new).to_string(),
                _ => return None,
            };
            if is_unsigned {
                change = format!(
                    "{change} {}",
                    style("(set by the database, not signed)").dim()
                );
            }
            Some((visible(name).into_owned(), change))
        };
        names.into_iter().filter_map(cell).collect()
    }
}

/// Text keeps its quotes, so that no value can pass for NULL, a number or part of the diff.
pub fn show(value: &Value, values: Values) -> String {
    match (value, values) {
        (Value::Null, _) => "NULL".to_owned(),
        (_, Values::Whole) => visible(&value.to_string()).into_owned(),
        (_, Values::Shortened) => brief(&value.to_string(), SHORTENED_CHARACTERS),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn plain(diff: &RowDiff<'_>) -> Vec<String> {
        let lines = diff.lines(Values::Whole);
        lines
            .iter()
            .map(|line| console::strip_ansi_codes(line).into_owned())
            .collect()
    }

    #[test]
    fn an_update_shows_what_changed_in_the_order_of_the_table() {
        let key = json!({"id": 3});
        let before = json!({"at": 1, "id": 3, "name": "A", "status": null});
        let after = json!({"at": 2, "id": 3, "name": "A", "status": "NULL"});
        let diff = RowDiff {
            table: "public.leads",
            op: "UPDATE",
            key: key.as_object(),
            before: before.as_object(),
            after: after.as_object(),
            columns: &["id", "name", "status", "at"].map(String::from),
            unsigned: &["at".to_owned()],
            notes: vec!["cascaded".to_owned()],
        };
        let expected = [
            "~ public.leads id=3 (cascaded)",
            r#"    status  NULL → "NULL""#,
            "    at      1 → 2 (set by the database, not signed)",
        ];
        assert_eq!(plain(&diff), expected);
    }

    #[test]
    fn names_and_values_cannot_act_on_the_terminal() {
        let after = json!({"x\n": "\u{1b}[2J\u{9b}\u{202e}"});
        let diff = RowDiff {
            table: "a\rb",
            op: "INSERT",
            after: after.as_object(),
            ..RowDiff::default()
        };
        assert_eq!(
            plain(&diff),
            [r"+ a\rb", r#"    x\n  "\u001b[2J\u{9b}\u{202e}""#]
        );
    }
}
