//! The admin's smaller jobs.

use anyhow::{Result, bail};
use postgres_protocol::escape::escape_literal;
use uuid::Uuid;

use super::session::{Session, Step};
use super::setup_code;
use crate::guard::Guard;
use crate::pipeline::Agent;
use crate::problem::Problem;
use crate::upstream::{self, Target};

/// Runs the missing migrations and loads this binary's functions, all in one transaction. It also
/// puts back functions that were changed by hand. `setup` is the code that asked for it.
pub async fn upgrade(session: &Session<'_>, setup: Option<(Uuid, &str)>) -> Result<()> {
    session.require_guard()?;
    let mut sql = vec![session.install_sql()?];
    sql.extend(setup.map(|(id, agent)| setup_code::spend_sql(id, agent)));
    session.run(&Step::new(&sql)).await
}

pub fn upgrade_script(session: &Session<'_>) -> Result<String> {
    Ok(Step::new(&[session.install_sql()?]).script())
}

/// Stops an agent. Its own login will do, since this takes rights away and gives none.
pub async fn pause(agent: &Agent) -> Result<(), Problem> {
    agent.guard.call("select basalt.pause()", &[]).await
}

/// Lets paused agents work again: the one named, or all. Gives those that were paused.
pub async fn resume(session: &Session<'_>, agent: Option<&str>) -> Result<Vec<String>> {
    let agents = agents(session, agent).await?;
    let paused = agents.into_iter().filter(|(_, paused)| *paused);
    let paused = paused.map(|(name, _)| name).collect::<Vec<_>>();
    let resume = |name: &String| format!("select basalt_guard.resume({})", escape_literal(name));
    let sql = paused.iter().map(resume).collect::<Vec<_>>();
    session.run(&Step::new(&sql)).await?;
    Ok(paused)
}

/// The guard's agents, or just the one named, and whether each is paused.
pub(super) async fn agents(
    session: &Session<'_>,
    only: Option<&str>,
) -> Result<Vec<(String, bool)>> {
    session.require_guard()?;
    let sql = "select coalesce(pg_catalog.json_agg(
                 pg_catalog.json_build_array(name, paused_at is not null) order by name), '[]')
               from basalt_guard.agents where removed_at is null";
    let mut agents: Vec<(String, bool)> = session.json(sql).await?;
    if let Some(only) = only {
        agents.retain(|(name, _)| name == only);
        if agents.is_empty() {
            bail!(
                "database {} has no agent named {only}",
                session.facts.database
            );
        }
    }
    Ok(agents)
}

/// The tables and views that the admin could give to an agent, and whether each can be written.
pub async fn tables(session: &Session<'_>) -> Result<Vec<(String, bool)>> {
    let sql = "
        set local search_path = pg_catalog, pg_temp;
        select coalesce(json_agg(json_build_array(
            c.oid::regclass::text,
            pg_has_role(c.relowner, 'usage')
              and exists (select from pg_constraint where conrelid = c.oid and contype = 'p'))
          order by c.oid::regclass::text), '[]')
        from pg_class c join pg_namespace n on n.oid = c.relnamespace
        where c.relkind in ('r', 'p', 'v', 'm', 'f') and not c.relispartition
          and n.nspname !~ '^(pg_.*|information_schema|basalt|basalt_guard)$'
          and has_table_privilege(c.oid, 'select with grant option')
          and not exists (
            select from pg_depend where classid = 'pg_class'::regclass and objid = c.oid and deptype = 'e')";
    session.json(sql).await
}

/// Fails if the agent has a connection that the admin may not end.
pub async fn end_connections(admin: &Target, agent: &str) -> Result<(), upstream::Error> {
    let sql = "select pg_catalog.count(pg_catalog.pg_terminate_backend(pid)) from pg_catalog.pg_stat_activity where usename = $1";
    let calls = Guard::at(admin.clone());
    calls
        .try_call::<u64>(sql, &[&super::role_name(agent)])
        .await
        .map(drop)
}
