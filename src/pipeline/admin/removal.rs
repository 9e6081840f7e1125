//! `basalt uninstall`: takes rights away first and triggers after, the reverse of `init`.

use anyhow::{Result, bail};
use postgres_protocol::escape::{escape_identifier, escape_literal};
use serde::Deserialize;

use super::login::{person_role_name, role_name};
use super::session::{Session, Step};
use super::upkeep;

/// What removing one agent, or the whole guard, involves.
pub struct Removal<'a> {
    session: &'a Session<'a>,
    whole_guard: bool,
    pub agents: Vec<String>,
    /// About how many records go with the ledger.
    pub records: u64,
    traces: Traces,
}

/// What `basalt_guard.traces` answers.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Traces {
    revokes: Vec<String>,
    /// A table, and the statement that drops a policy of it.
    policies: Vec<(String, String)>,
    guarded_tables: Vec<String>,
    /// The application's objects that would go with the guard's schemas.
    dependents: Vec<String>,
    records: u64,
}

impl<'a> Removal<'a> {
    pub async fn plan(session: &'a Session<'a>, agent: Option<&str>) -> Result<Self> {
        let agents = upkeep::agents(session, agent).await?;
        let roles = match agent {
            Some(agent) => format!("array[{}]", escape_literal(&role_name(agent))),
            None => "null".to_owned(),
        };
        let sql = format!("select basalt_guard.traces({roles})");
        let traces: Traces = session.json(&sql).await?;
        if agent.is_none() && !traces.dependents.is_empty() {
            bail!(
                "these would be dropped along with the guard, so drop or change them first: {}",
                traces.dependents.join(", ")
            );
        }
        Ok(Self {
            session,
            whole_guard: agent.is_none(),
            agents: agents.into_iter().map(|(name, _)| name).collect(),
            records: traces.records,
            traces,
        })
    }

    pub fn table_step_count(&self) -> usize {
        self.table_steps().len()
    }

    /// Gives the roles that had to stay, each with Postgres's reason.
    pub async fn apply(&self, progress: impl FnMut(usize, Option<&str>)) -> Result<Vec<String>> {
        let session = self.session;
        session.run(&Step::new(&self.traces.revokes)).await?;
        session.run_all(&self.table_steps(), progress).await?;
        let last = match &self.agents[..] {
            [agent] if !self.whole_guard => format!(
                "select basalt_guard.remove_agent({agent});
                 delete from basalt_guard.init_choices where agent = {agent}",
                agent = escape_literal(agent)
            ),
            _ => "drop schema basalt, basalt_guard cascade".to_owned(),
        };
        session.run(&Step::new(&[last])).await?;

        let mut kept = Vec::new();
        for agent in &self.agents {
            let roles = [person_role_name(agent), role_name(agent)];
            let sql = roles.map(|role| format!("drop role if exists {}", escape_identifier(&role)));
            if let Err(reason) = session.run(&Step::new(&sql)).await {
                kept.push(reason.to_string());
            }
        }
        Ok(kept)
    }

    /// Dropping the schema would drop the triggers too, but with every table locked at once.
    fn table_steps(&self) -> Vec<Step> {
        let policies = self.traces.policies.iter();
        let policies = policies.map(|(table, sql)| Step::on(table, sql.clone()));
        let tables = self.traces.guarded_tables.iter();
        let triggers = tables.filter(|_| self.whole_guard).map(|table| {
            let sql = format!(
                "select basalt_guard.unguard_table({})",
                escape_literal(table)
            );
            Step::on(table, sql)
        });
        policies.chain(triggers).collect()
    }
}
