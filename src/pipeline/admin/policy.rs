//! The limits that the guard keeps for an agent and its tables.

use std::collections::BTreeSet;
use std::fmt::Display;

use anyhow::{Context, Result, bail};
use postgres_protocol::escape::escape_literal;
use serde::{Deserialize, Serialize};

use super::names::{self, Part};
use super::request::{AgentRls, Budget, MAX_ROWS, Request};
use super::session::Session;
use super::survey::{Found, Oid, Relation, Survey};

/// The limits that hold on every table without its own.
#[derive(Clone, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Limits {
    pub hold_over: u32,
    pub refuse_over: u32,
    pub budget: Option<u32>,
    pub allowed_functions: BTreeSet<String>,
}

/// What `init` remembers for its next run.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Choices {
    pub all_rows: bool,
    pub shown_columns: BTreeSet<String>,
}

impl Limits {
    /// `agent` is an SQL literal here and below.
    pub(super) async fn wanted(
        session: &Session<'_>,
        agent: &str,
        request: &Request,
    ) -> Result<Self> {
        let sql = format!(
            "select json_build_object('holdOver', hold_over, 'refuseOver', refuse_over,
               'budget', budget, 'allowedFunctions', allowed_functions)
             from basalt_guard.agents where name = {agent}"
        );
        let mut limits: Self = session.json(&sql).await?;
        limits.refuse_over = request.refuse_over.unwrap_or(limits.refuse_over);
        // A lower --refuse-over alone means that nothing above it is worth holding.
        let hold_over = limits.hold_over.min(limits.refuse_over);
        limits.hold_over = request.hold_over.unwrap_or(hold_over);
        check_thresholds(limits.hold_over, limits.refuse_over)?;
        limits.budget = match request.budget {
            None => limits.budget,
            Some(Budget::Off) => None,
            Some(Budget::Rows(rows)) => Some(rows),
        };
        for text in &request.allow_function {
            let name = existing_function(session, text).await?;
            limits.allowed_functions.insert(name);
        }
        for text in &request.disallow_function {
            let readings = function_readings(text)?;
            let before = limits.allowed_functions.len();
            limits.allowed_functions.retain(|it| !readings.contains(it));
            if limits.allowed_functions.len() == before {
                bail!("`{text}` is not among the functions that were allowed by name");
            }
        }
        Ok(limits)
    }

    pub(super) fn sql(&self, agent: &str) -> String {
        format!(
            "update basalt_guard.agents\n  set hold_over = {}, refuse_over = {}, budget = {}, \
             allowed_functions = {}\n  where name = {agent}",
            self.hold_over,
            self.refuse_over,
            or_null(self.budget),
            text_array(&self.allowed_functions)
        )
    }
}

impl Choices {
    pub async fn wanted(session: &Session<'_>, agent: &str, request: &Request) -> Result<Self> {
        let sql = format!(
            "select json_build_object('allRows', all_rows, 'shownColumns', shown_columns)
             from basalt_guard.init_choices where agent = {agent}"
        );
        let stored: Option<Self> = session.json(&sql).await?;
        let mut choices = stored.unwrap_or_default();
        if let Some(rls) = request.agent_rls {
            choices.all_rows = rls == AgentRls::AllRows;
        }
        Ok(choices)
    }

    pub fn sql(&self, agent: &str) -> String {
        format!(
            "insert into basalt_guard.init_choices values ({agent}, {}, {})\n  on conflict (agent) \
             do update set all_rows = excluded.all_rows, shown_columns = excluded.shown_columns",
            self.all_rows,
            text_array(&self.shown_columns)
        )
    }
}

/// `guarded` holds the tables that the agent's writes can reach.
pub(super) fn table_sql(
    survey: &Survey,
    guarded: &BTreeSet<Oid>,
    agent: &str,
    request: &Request,
) -> Result<Vec<String>> {
    let mut sql = Vec::new();
    let mut set = |text: &str, arguments: &str| -> Result<()> {
        let tables = match survey.find(text)? {
            Found::One(table) => vec![check_guarded(table, guarded)?],
            Found::Schema(tables) => tables,
        };
        for table in tables.iter().filter(|table| guarded.contains(&table.oid)) {
            let table = escape_literal(&table.quoted);
            sql.push(format!(
                "select basalt_guard.set_table_policy({agent}, {table}, {arguments})"
            ));
        }
        Ok(())
    };
    for (list, arguments) in [
        (&request.default_policy, "false, false, -1, -1"),
        (&request.always_hold, "true, null, null, null"),
        (&request.never_delete, "null, true, null, null"),
    ] {
        list.iter().try_for_each(|text| set(text, arguments))?;
    }
    for text in &request.table_limits {
        let (table, hold_over, refuse_over) = parse_table_limits(text).with_context(|| {
            format!("`{text}` should be TABLE=HOLD/REFUSE, such as orders=2/20")
        })?;
        check_thresholds(hold_over, refuse_over)?;
        set(table, &format!("null, null, {hold_over}, {refuse_over}"))?;
    }
    for text in &request.volatile {
        let (table, column) = survey.find_column(text)?;
        sql.push(format!(
            "select basalt_guard.set_volatile({}, {})",
            escape_literal(&check_guarded(table, guarded)?.quoted),
            escape_literal(&column.name)
        ));
    }
    Ok(sql)
}

pub(super) fn table_words(request: &Request) -> Vec<String> {
    let lists = [
        (&request.default_policy, "goes back to the agent's limits"),
        (&request.always_hold, "always holds"),
        (&request.never_delete, "never deletes"),
        (&request.table_limits, "(holds over/refuses over)"),
        (&request.volatile, "is left open by approvals"),
    ];
    let words = lists
        .iter()
        .flat_map(|(list, words)| list.iter().map(move |it| format!("{it} {words}")));
    words.collect()
}

fn check_guarded<'a>(table: &'a Relation, guarded: &BTreeSet<Oid>) -> Result<&'a Relation> {
    if !guarded.contains(&table.oid) {
        bail!(
            "{} is not a table that the agent's writes reach, so it takes no policy",
            table.quoted
        );
    }
    Ok(table)
}

fn parse_table_limits(text: &str) -> Option<(&str, u32, u32)> {
    let (table, limits) = text.rsplit_once('=')?;
    let (hold_over, refuse_over) = limits.split_once('/')?;
    let rows = |text: &str| text.parse().ok().filter(|rows| *rows <= MAX_ROWS);
    Some((table, rows(hold_over)?, rows(refuse_over)?))
}

fn check_thresholds(hold_over: u32, refuse_over: u32) -> Result<()> {
    if refuse_over == 0 {
        bail!("a limit of 0 rows refuses every write. Use --read for that");
    }
    if hold_over > refuse_over {
        bail!(
            "writes over {refuse_over} rows are refused, so holding those over {hold_over} makes \
             no sense. Raise the limit for refusing too"
        );
    }
    Ok(())
}

/// The rules judge a function by its bare name, whatever its schema.
fn function_readings(text: &str) -> Result<Vec<String>> {
    let parts = names::parts(text.trim_end_matches("()"))?;
    Ok(parts.last().map(Part::readings).unwrap_or_default())
}

async fn existing_function(session: &Session<'_>, text: &str) -> Result<String> {
    let sql = format!(
        "select to_json(min(proname::text)) from pg_proc where proname = any ({})",
        text_array(&function_readings(text)?)
    );
    let name: Option<String> = session.json(&sql).await?;
    name.with_context(|| format!("there is no function `{text}`"))
}

fn text_array<'a>(texts: impl IntoIterator<Item = &'a String>) -> String {
    let literals = texts
        .into_iter()
        .map(|text| escape_literal(text))
        .collect::<Vec<_>>();
    format!("array[{}]::text[]", literals.join(", "))
}

fn or_null(value: Option<impl Display>) -> String {
    value.map_or_else(|| "null".to_owned(), |value| value.to_string())
}
