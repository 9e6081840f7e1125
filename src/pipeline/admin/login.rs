//! An agent's role in Postgres, and its password.

use anyhow::{Result, bail};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use postgres_protocol::escape::{escape_identifier, escape_literal};
use postgres_protocol::password::scram_sha_256;
use ring::rand::{SystemRandom, generate};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;

use super::session::Session;
use crate::config::AgentConfig;
use crate::guard::Guard;
use crate::guard::install::Installed;
use crate::upstream::Target;

/// Marks the second login of an agent that runs elsewhere, for the person's own computer.
const PERSON_SUFFIX: &str = "$person";

/// A role's settings outlive RESET ALL, and reach it through poolers too.
const SETTINGS: [(&str, &str); 3] = [
    ("statement_timeout", "'30s'"),
    ("lock_timeout", "'5s'"),
    ("extra_float_digits", "1"),
];

pub fn role_name(agent: &str) -> String {
    format!("basalt_agent_{agent}")
}

pub(super) fn person_role_name(agent: &str) -> String {
    role_name(agent) + PERSON_SUFFIX
}

/// Whether this machine only approves for the agent, whose engine runs on another.
pub fn is_person_login(agent: &AgentConfig) -> bool {
    agent.database.user().contains(PERSON_SUFFIX)
}

pub fn new_password() -> SecretString {
    let bytes = generate::<[u8; 24]>(&SystemRandom::new()).expect("the system has randomness");
    // The prefix keeps it from starting with a dash, and lets secret scanners find it.
    format!("bsl_{}", BASE64_URL_SAFE_NO_PAD.encode(bytes.expose())).into()
}

pub fn verifier(password: &str) -> String {
    scram_sha_256(password.as_bytes())
}

#[derive(Clone)]
pub enum Password {
    Keep,
    Plain(SecretString),
    /// From a setup code: only the agent's computer knows the password.
    Verifier(String),
}

/// The logins that one run of `init` looks after, and the one of them that this machine uses.
pub struct Login {
    pub agent: String,
    pub target: Target,
    agent_role: Role,
    person_role: Option<Role>,
}

struct Role {
    name: String,
    state: Option<RoleState>,
    password: Password,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct RoleState {
    can_log_in: bool,
    /// The databases in which it has privileges.
    databases: Vec<String>,
    here: bool,
    settings: Vec<String>,
}

/// How a password is written into SQL.
#[derive(Clone, Copy)]
pub(super) enum Spelling {
    Hashed,
    Clear,
    Omitted,
}

impl Login {
    /// For an agent whose engine runs on this machine, or one that was set up here by a code.
    pub async fn local(
        session: &Session<'_>,
        agent: &str,
        known: Option<&AgentConfig>,
        rotate: bool,
    ) -> Result<Self> {
        if known.is_some_and(is_person_login) {
            return Self::with_person(session, agent, known, Password::Keep, rotate).await;
        }
        let mut role = Role::find(session, role_name(agent)).await?;
        if let Some(state) = role.in_use().filter(|_| known.is_none() && !rotate) {
            bail!(
                "the login {} is already in use, in database {}, and its password is not on this \
                 machine. Choose another name for the agent, copy its file from the machine that \
                 has it, or take the login over with --rotate-password",
                role.name,
                state.databases.join(", ")
            );
        }
        Ok(Self {
            agent: agent.to_owned(),
            target: role.adopt(session, known, rotate).await?,
            agent_role: role,
            person_role: None,
        })
    }

    /// For an agent that runs elsewhere. This machine gets a login of its own, to approve with.
    pub async fn with_person(
        session: &Session<'_>,
        agent: &str,
        known: Option<&AgentConfig>,
        password: Password,
        rotate: bool,
    ) -> Result<Self> {
        let mut agent_role = Role::find(session, role_name(agent)).await?;
        if agent_role.in_use().is_none() && matches!(password, Password::Keep) {
            bail!(
                "agent {agent} has no login yet. On its computer, run: \
                 basalt init --remote --agent {agent} --rotate-password"
            );
        }
        agent_role.password = password;
        if known.is_some_and(|it| !is_person_login(it)) {
            bail!("an agent named {agent} runs on this machine. Have the other choose a new name");
        }
        let mut person = Role::find(session, person_role_name(agent)).await?;
        Ok(Self {
            agent: agent.to_owned(),
            target: person.adopt(session, known, rotate).await?,
            agent_role,
            person_role: Some(person),
        })
    }

    pub fn role(&self) -> &str {
        &self.agent_role.name
    }

    /// Whether the agent could work in this database before.
    pub fn has_access(&self) -> bool {
        self.agent_role.in_use().is_some_and(|state| state.here)
    }

    /// The databases in which a password that works now will stop working.
    pub fn locks_out(&self) -> Option<&[String]> {
        let replaced = !matches!(self.agent_role.password, Password::Keep);
        let state = self.agent_role.in_use().filter(|_| replaced)?;
        Some(&state.databases)
    }

    fn roles(&self) -> impl Iterator<Item = &Role> {
        std::iter::once(&self.agent_role).chain(&self.person_role)
    }

    /// Makes the roles, unable to log in for now.
    pub(super) fn create_sql(&self, session: &Session<'_>) -> Result<Vec<String>> {
        let mut sql = Vec::new();
        for role in self.roles().filter(|role| role.state.is_none()) {
            if !session.facts.creates_roles {
                let user = &session.facts.user;
                bail!(
                    "{user} may not create the agent's login. Connect as a role that may, or have \
                     one run: ALTER ROLE {} CREATEROLE;",
                    escape_identifier(user)
                );
            }
            let membership = match role.name.strip_suffix(PERSON_SUFFIX) {
                Some(agent_role) => format!(" in role {}", escape_identifier(agent_role)),
                None => String::new(),
            };
            let name = escape_identifier(&role.name);
            sql.push(format!("create role {name} nologin{membership}"));
        }
        Ok(sql)
    }

    /// Settings that the admin has changed since are left alone.
    pub(super) fn settings_sql(&self, session: &Session<'_>) -> Vec<String> {
        let facts = &session.facts;
        let database = escape_identifier(&facts.database);
        let path = quoted_list(&facts.search_path);
        let path = (facts.own_search_path && !path.is_empty()).then_some(("search_path", &*path));
        let mut sql = Vec::new();
        for role in self.roles() {
            let name = escape_identifier(&role.name);
            for (setting, value) in SETTINGS.into_iter().chain(path) {
                let mut present = role.state.iter().flat_map(|state| &state.settings);
                if !present.any(|it| it == setting) {
                    sql.push(format!(
                        "alter role {name} in database {database} set {setting} = {value}"
                    ));
                }
            }
        }
        sql
    }

    pub(super) fn password_sql(&self, spelling: Spelling) -> Vec<String> {
        let statement = |role: &Role| {
            let password = match (&role.password, spelling) {
                (Password::Keep, _) => return None,
                (_, Spelling::Omitted) => "null /* a new password goes here */".to_owned(),
                (Password::Verifier(verifier), _) => escape_literal(verifier),
                (Password::Plain(it), Spelling::Clear) => escape_literal(it.expose_secret()),
                (Password::Plain(it), _) => escape_literal(&verifier(it.expose_secret())),
            };
            let name = escape_identifier(&role.name);
            Some(format!("alter role {name} login password {password}"))
        };
        self.roles().filter_map(statement).collect()
    }
}

impl Role {
    async fn find(session: &Session<'_>, name: String) -> Result<Self> {
        let sql = format!(
            "select pg_catalog.json_build_object(
               'canLogIn', r.rolcanlogin,
               'databases', array(
                 select distinct d.datname
                 from pg_catalog.pg_shdepend s join pg_catalog.pg_database d on d.oid = s.dbid
                 where s.refobjid = r.oid
                    or s.refobjid in (select roleid from pg_catalog.pg_auth_members where member = r.oid)),
               'here', exists (
                 select from pg_catalog.pg_shdepend s join pg_catalog.pg_database d on d.oid = s.dbid
                 where s.refobjid = r.oid and d.datname = pg_catalog.current_database()),
               'settings', array(
                 select pg_catalog.split_part(pg_catalog.unnest(s.setconfig), '=', 1)
                 from pg_catalog.pg_db_role_setting s left join pg_catalog.pg_database d on d.oid = s.setdatabase
                 where s.setrole = r.oid and (s.setdatabase = 0 or d.datname = pg_catalog.current_database())))
             from pg_catalog.pg_roles r where r.rolname = {}",
            escape_literal(&name)
        );
        Ok(Self {
            name,
            state: session.json(&sql).await?,
            password: Password::Keep,
        })
    }

    /// What a half-done install or a dropped database leaves behind is in nobody's use.
    fn in_use(&self) -> Option<&RoleState> {
        let state = self.state.as_ref();
        state.filter(|state| state.can_log_in && !state.databases.is_empty())
    }

    /// Settles the password, and gives the connection string that this machine will store.
    async fn adopt(
        &mut self,
        session: &Session<'_>,
        known: Option<&AgentConfig>,
        rotate: bool,
    ) -> Result<Target> {
        if let Some(known) = known {
            check_same_database(session, known)?;
        }
        let stored = known.and_then(|known| known.database.password());
        let kept = stored.filter(|_| !rotate).map(SecretString::from);
        let is_new = kept.is_none() || self.in_use().is_none();
        let password = kept.unwrap_or_else(new_password);
        if is_new {
            self.password = Password::Plain(password.clone());
        }
        // The stored address may be one that the person chose, such as a private host name.
        let password = password.expose_secret();
        Ok(match known.map(|known| &known.database) {
            Some(stored) if reaches_same_guard(session, stored).await => {
                stored.with_login(stored.user(), password)
            }
            _ => session.target.for_role(&self.name, password),
        })
    }
}

/// A restored dump has its old install id at a new address; a reinstall has the reverse.
fn check_same_database(session: &Session<'_>, known: &AgentConfig) -> Result<()> {
    let place = |target: &Target| format!("{}/{}", target.address(), target.database());
    let install_id = session.installed.as_ref().map(|guard| guard.install_id);
    if place(&known.database) == place(session.target)
        || (install_id.is_some() && install_id == known.install_id)
    {
        return Ok(());
    }
    bail!(
        "agent {name} works on {}, and this connection is to {}. Choose another name for the new \
         agent, or delete agents/{name}.toml in Basalt's home folder",
        place(&known.database),
        place(session.target),
        name = known.name,
    )
}

/// A copy of a database has the same install id, so the name and the login must agree as well.
async fn reaches_same_guard(session: &Session<'_>, stored: &Target) -> bool {
    const IDENTITY: &str = "select pg_catalog.json_build_array(
        pg_catalog.current_database(), extract(epoch from pg_catalog.pg_postmaster_start_time()))";
    let Some(ours) = &session.installed else {
        return false;
    };
    let guard = Guard::at(stored.clone());
    let theirs = guard.try_call::<Installed>(Installed::QUERY, &[]).await;
    if !theirs.is_ok_and(|theirs| theirs.install_id == ours.install_id) {
        return false;
    }
    let there = guard.try_call::<serde_json::Value>(IDENTITY, &[]).await;
    let here = session.json::<serde_json::Value>(IDENTITY).await;
    matches!((here, there), (Ok(here), Ok(there)) if here == there)
}

pub(super) fn quoted_list(names: &[String]) -> String {
    names
        .iter()
        .map(|name| escape_identifier(name))
        .collect::<Vec<_>>()
        .join(", ")
}
