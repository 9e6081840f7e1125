//! `basalt init`: plans every statement first, then runs them so that the grants come last.
//!
//! Until the last transaction commits, a new agent cannot log in and an existing one has gained
//! nothing. Every step before it can be repeated, so an interrupted run is simply run again.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail};
use postgres_protocol::escape::{escape_identifier, escape_literal};
use uuid::Uuid;

use super::access::{self, Entries, Level};
use super::login::{Login, Spelling, quoted_list};
use super::policy::{self, Choices, Limits};
use super::request::Request;
use super::review::{Findings, Remark};
use super::session::{Session, Step};
use super::survey::{Oid, Survey};
use super::{hiding, privileges};
use crate::guard::install::{Comparison, GuardState};

pub struct Plan<'a> {
    session: &'a Session<'a>,
    login: &'a Login,
    /// The guard and the roles, unless planning has already committed them.
    foundation: Option<Step>,
    /// Triggers and row-level security policies, which lock a table each.
    table_steps: Vec<Step>,
    grants: Vec<String>,
    pub tables: Vec<TableSummary>,
    /// Guarded because a cascade, a view or inheritance leads there.
    pub reached: Vec<String>,
    pub limits: Limits,
    /// The changes to single tables' limits, in words.
    pub table_policies: Vec<String>,
    pub all_rows: bool,
    pub remarks: Vec<Remark>,
}

pub struct TableSummary {
    pub name: String,
    pub before: Level,
    pub after: Level,
    pub hidden: Vec<String>,
    /// Hidden until now.
    pub revealed: Vec<String>,
}

impl<'a> Plan<'a> {
    /// Planning needs the guard's functions, so it installs them in its transaction. With `agreed`
    /// that is committed; without, the database is left as it was.
    pub async fn make(
        session: &'a Session<'a>,
        login: &'a Login,
        request: &Request,
        agreed: bool,
    ) -> Result<Self> {
        let mut foundation = Vec::from_iter(guard_sql(session)?);
        foundation.extend(login.create_sql(session)?);
        let plan = async || {
            let step = Step::new(&foundation);
            session.execute(&step.sql).await?;
            // What follows is a trial, which shows what the role could really do afterwards.
            session.execute("savepoint trial").await?;
            let mut plan = Self::draft(session, login, request).await?;
            session.execute("rollback to trial").await?;
            plan.foundation = (!agreed && !foundation.is_empty()).then_some(step);
            Ok(plan)
        };
        session.transaction(agreed, plan).await
    }

    async fn draft(session: &'a Session<'a>, login: &'a Login, request: &Request) -> Result<Self> {
        let (agent, role) = (
            escape_literal(&login.agent),
            escape_identifier(login.role()),
        );
        let survey = survey(session, &role).await?;
        let mut remarks = Vec::new();
        let mut choices = Choices::wanted(session, &agent, request).await?;
        let mut entries = access::levels(&survey, request, &mut remarks)?;
        let shown = &mut choices.shown_columns;
        hiding::hide(&survey, request, shown, &mut entries, &mut remarks)?;

        let mut grants = vec![format!("select basalt_guard.add_agent({agent})")];
        grants.extend(connect_sql(session, &role).await?);
        grants.extend(login.settings_sql(session));
        grants.extend(privileges::statements(
            &survey,
            &entries,
            &role,
            &mut remarks,
        ));
        session.execute(&Step::new(&grants).sql).await?;
        check_hidden(session, login, &entries).await?;
        let findings = Findings::query(&escape_literal(login.role()));
        let findings: Findings = session.json(&findings).await?;
        remarks.extend(findings.into_remarks(choices.all_rows));

        let (guarded, mut table_steps) = triggers(session, &survey, &entries).await?;
        let all_rows = choices.all_rows;
        let policies = privileges::row_policies(&survey, &entries, &role, all_rows, &mut remarks);
        table_steps.extend(policies);
        let limits = Limits::wanted(session, &agent, request).await?;
        grants.extend([
            limits.sql(&agent),
            choices.sql(&agent),
            search_path_sql(session),
        ]);
        grants.extend(policy::table_sql(&survey, &guarded, &agent, request)?);
        remarks.sort();
        remarks.dedup();
        Ok(Self {
            session,
            login,
            foundation: None,
            table_steps,
            grants,
            tables: summaries(&entries),
            reached: only_reached(&survey, &guarded, &entries),
            limits,
            table_policies: policy::table_words(request),
            all_rows,
            remarks,
        })
    }

    /// Marks a setup code as used, in the transaction that grants what it asks for.
    pub fn spend(&mut self, setup_id: Uuid) {
        let sql = super::setup_code::spend_sql(setup_id, &self.login.agent);
        self.grants.insert(0, sql);
    }

    /// All the SQL that [`Self::apply`] runs, but for the password.
    pub fn script(&self) -> String {
        let last = self.last_step(Spelling::Omitted);
        let steps = self
            .foundation
            .iter()
            .chain(&self.table_steps)
            .chain([&last]);
        steps.map(Step::script).collect::<Vec<_>>().join("\n")
    }

    pub fn table_step_count(&self) -> usize {
        self.table_steps.len()
    }

    /// Gives the guard's install id.
    pub async fn apply(&self, progress: impl FnMut(usize, Option<&str>)) -> Result<Uuid> {
        let session = self.session;
        if let Some(foundation) = &self.foundation {
            session.run(foundation).await?;
        }
        session.run_all(&self.table_steps, progress).await?;
        match session.run(&self.last_step(Spelling::Hashed)).await {
            // Neon keeps passwords outside Postgres, and refuses one that is already hashed.
            Err(error) if error.to_string().contains("plaintext password") => {
                session.run(&self.last_step(Spelling::Clear)).await?;
            }
            outcome => outcome?,
        }
        let install_id = "select pg_catalog.to_json(id) from basalt_guard.install";
        session.json(install_id).await
    }

    fn last_step(&self, spelling: Spelling) -> Step {
        Step::new(&[&self.grants[..], &self.login.password_sql(spelling)].concat())
    }
}

/// A breaking upgrade stops the engines that run now, so `init` never does one on the side.
fn guard_sql(session: &Session<'_>) -> Result<Option<String>> {
    match session.installed.as_ref().map(Comparison::with) {
        Some(it) if it.state == GuardState::Ok => Ok(None),
        Some(it) if it.state == GuardState::Outdated => {
            bail!("the guard is older than this basalt needs. Run `basalt upgrade` first")
        }
        _ => session.install_sql().map(Some),
    }
}

async fn survey(session: &Session<'_>, role: &str) -> Result<Survey> {
    let role = escape_literal(role);
    let sql = format!(
        "select json_build_array(basalt_guard.survey({role}), basalt_guard.closed_schemas({role}))"
    );
    let (relations, closed_schemas) = session.json(&sql).await?;
    let search_path = session.facts.search_path.clone();
    Ok(Survey::new(relations, closed_schemas, search_path))
}

async fn connect_sql(session: &Session<'_>, role: &str) -> Result<Option<String>> {
    let sql = format!(
        "select json_build_array(
           has_database_privilege({}::regrole, current_database(), 'connect'),
           has_database_privilege(current_database(), 'connect with grant option'))",
        escape_literal(role)
    );
    let database = escape_identifier(&session.facts.database);
    match session.json(&sql).await? {
        (true, _) => Ok(None),
        (false, true) => Ok(Some(format!(
            "grant connect on database {database} to {role}"
        ))),
        (false, false) => bail!(
            "you may not let the agent connect to this database. Its owner can allow that: \
             GRANT CONNECT ON DATABASE {database} TO {} WITH GRANT OPTION;",
            escape_identifier(&session.facts.user)
        ),
    }
}

/// A column that PUBLIC may read cannot be hidden from anyone.
async fn check_hidden(session: &Session<'_>, login: &Login, entries: &Entries<'_>) -> Result<()> {
    let granted = entries.values().filter(|entry| entry.is_granted());
    let columns = granted.flat_map(|entry| {
        let hidden = entry.after.hidden.iter();
        hidden.map(|name| (&entry.relation.quoted, name))
    });
    let sql = format!(
        "select pair from json_array_elements({}) pair
         where has_column_privilege({}, pair ->> 0, pair ->> 1, 'select') limit 1",
        escape_literal(&serde_json::to_string(&columns.collect::<Vec<_>>())?),
        escape_literal(login.role())
    );
    match session.json::<Option<(String, String)>>(&sql).await? {
        None => Ok(()),
        Some((table, column)) => bail!(
            "{table}.{column} cannot be hidden, because the agent can read it through PUBLIC or \
             another role. Run REVOKE SELECT ON {table} FROM PUBLIC; or add --show {table}.{column}"
        ),
    }
}

/// The tables that the agent's writes can reach, and a step for each that lacks its trigger.
async fn triggers(
    session: &Session<'_>,
    survey: &Survey,
    entries: &Entries<'_>,
) -> Result<(BTreeSet<Oid>, Vec<Step>)> {
    let written = entries
        .iter()
        .filter(|(_, it)| it.after.level == Level::Write);
    let written = written
        .map(|(oid, _)| oid.to_string())
        .collect::<Vec<_>>()
        .join(",");
    let sql = format!(
        "select coalesce(json_agg(json_build_array(t::oid::bigint,
           basalt_guard.has_working_trigger(t) and basalt_guard.is_guarded(t) and not exists (
             select from pg_trigger
             where tgrelid = t and tgfoid = 'basalt_guard.capture'::regproc and tgenabled <> 'A')) order by t::oid), '[]')
         from basalt_guard.reach('{{{written}}}'::oid[]::regclass[]) t"
    );
    let reached: Vec<(Oid, bool)> = session.json(&sql).await?;
    let mut steps = Vec::new();
    for (oid, _) in reached.iter().filter(|(_, is_guarded)| !is_guarded) {
        let table = survey
            .get(*oid)
            .context("the agent's writes would reach a table outside the application's schemas")?;
        let (name, owner) = (&table.quoted, &table.owner);
        if !table.owned {
            bail!(
                "the agent's writes would reach {name}, by a cascading foreign key, a view or \
                 inheritance. It belongs to {owner}, so you cannot guard it. Have them run \
                 ALTER TABLE {name} OWNER TO {}; or make the foreign key NO ACTION, or give the \
                 agent the table that leads there with --read",
                escape_identifier(&session.facts.user)
            );
        }
        let sql = format!("select basalt_guard.guard_table({})", escape_literal(name));
        steps.push(Step::on(name, sql));
    }
    Ok((reached.into_iter().map(|(oid, _)| oid).collect(), steps))
}

/// Undo fires the application's triggers, which expect the application's search path.
fn search_path_sql(session: &Session<'_>) -> String {
    let path = escape_literal(&quoted_list(&session.facts.search_path));
    format!(
        "update basalt_guard.install set app_search_path = {path} where app_search_path <> {path}"
    )
}

fn summaries(entries: &Entries<'_>) -> Vec<TableSummary> {
    let touched = entries.values();
    let touched = touched.filter(|entry| entry.is_granted() || entry.before.level > Level::None);
    let mut tables = touched
        .map(|entry| TableSummary {
            name: entry.relation.quoted.clone(),
            before: entry.before.level,
            after: entry.after.level,
            hidden: entry.after.hidden.iter().cloned().collect(),
            revealed: entry
                .before
                .hidden
                .difference(&entry.after.hidden)
                .cloned()
                .collect::<Vec<_>>(),
        })
        .collect::<Vec<_>>();
    tables.sort_by(|a, b| a.name.cmp(&b.name));
    tables
}

fn only_reached(survey: &Survey, guarded: &BTreeSet<Oid>, entries: &Entries<'_>) -> Vec<String> {
    let written = |oid: &&Oid| {
        entries
            .get(oid)
            .is_some_and(|it| it.after.level == Level::Write)
    };
    let tables = guarded.iter().filter(|oid| !written(oid));
    let tables = tables.filter_map(|oid| survey.get(*oid));
    tables.map(|table| table.quoted.clone()).collect()
}
