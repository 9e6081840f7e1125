//! Both ends of a setup code.

use anyhow::{Context, Result, bail, ensure};
use console::style;
use secrecy::ExposeSecret;

use super::{Args, Job, hosts, stored_agent};
use crate::cli::admin_login;
use crate::cli::terminal::{self, visible};
use crate::config::{AgentConfig, Config, OperatedBy, SetupKind};
use crate::guard::Guard;
use crate::guard::install::Installed;
use crate::pipeline::admin::{
    self, Login, Password, Request, Session, SetupCode, new_password, role_name,
};
use crate::problem::Cause;
use crate::upstream::Target;

/// On the agent's computer. The password is made here and never leaves.
pub async fn issue(args: &Args, config: &Config, known: Option<&AgentConfig>) -> Result<()> {
    let name = args.agent.as_ref().or(known.map(|known| &known.name));
    let name = name.context("name the agent with --agent")?;
    ensure!(
        known.is_none_or(|known| known.operated_by == OperatedBy::Agent),
        "a person set agent {name} up on this computer. Change it without --remote"
    );
    let mut agent = stored_agent(args, known, name, login(args, name, known)?, None);
    agent.operated_by = OperatedBy::Agent;
    // Only a login that has worked before is worth asking about.
    let is_same_login = known.is_some_and(|known| known.database == agent.database);
    let installed = if is_same_login {
        reach(&agent).await?
    } else {
        None
    };
    agent.install_id = installed.as_ref().map(|installed| installed.install_id);

    let mut request = args.request();
    let earlier = known.and_then(|known| known.setup.as_ref());
    let is_spent = |id| {
        installed
            .as_ref()
            .is_some_and(|it| it.last_setup == Some(id))
    };
    if let Some(earlier) = earlier.filter(|it| request == Request::default() && !is_spent(it.id))
        && !args.rotate_password
    {
        request = SetupCode::decode(&earlier.code)?.request;
    }
    ensure!(
        known.is_some() || !request.write.is_empty() || !request.read.is_empty(),
        "agent {name} is new, so name its tables with --write or --read"
    );
    let (kind, password) = match installed {
        Some(_) => (SetupKind::Agent, None),
        None => (SetupKind::Install, agent.database.password()),
    };
    let code = SetupCode::new(kind, name, agent.database.database(), password, request)?;
    args.settings().save(&config.home)?;
    hand_over(config, agent, &code)?;
    if known.is_none() {
        hosts::print_next_steps(&config.home, name)?;
    }
    Ok(())
}

pub fn issue_upgrade_code(config: &Config, agent: &AgentConfig) -> Result<()> {
    let database = agent.database.database();
    let code = SetupCode::new(
        SetupKind::Upgrade,
        &agent.name,
        database,
        None,
        Request::default(),
    )?;
    hand_over(config, agent.clone(), &code)
}

fn login(args: &Args, name: &str, known: Option<&AgentConfig>) -> Result<Target> {
    let stored = known.and_then(|known| known.database.password());
    let password = match stored.filter(|_| !args.rotate_password) {
        Some(stored) => stored.into(),
        None => new_password(),
    };
    let password = password.expose_secret();
    let place = match (&args.database, known) {
        (Some(text), _) => Target::parse(text).context("cannot use --database")?,
        (None, Some(known)) => {
            return Ok(known.database.with_login(known.database.user(), password));
        }
        (None, None) => bail!(
            "say where the database is, with no password: \
             --database 'postgresql://db.example.com/shop?sslmode=verify-full'"
        ),
    };
    ensure!(
        place.password().is_none(),
        "--database takes no password: the agent gets a login of its own"
    );
    Ok(place.for_role(&role_name(name), password))
}

/// The guard, or `None` if the agent has no login to it yet.
async fn reach(agent: &AgentConfig) -> Result<Option<Installed>> {
    match Guard::new(agent).call(Installed::QUERY, &[]).await {
        Ok(installed) => Ok(Some(installed)),
        Err(problem) => match problem.cause() {
            Cause::CredentialRejected | Cause::GuardMissing => Ok(None),
            _ => Err(problem.into()),
        },
    }
}

fn hand_over(config: &Config, mut agent: AgentConfig, code: &SetupCode) -> Result<()> {
    let setup = code.issue()?;
    agent.setup = Some(setup.clone());
    agent.save(&config.home)?;
    println!(
        "Ask the person who owns the database to run this on their own computer, by {}.\n\
         It works once and holds no password.\n\n  basalt init --setup-code {}\n\n\
         They should see this fingerprint: {}",
        setup.expires_at,
        setup.code,
        style(&setup.fingerprint).bold()
    );
    Ok(())
}

/// On the person's computer.
pub async fn redeem(args: &Args, config: &Config, text: &str) -> Result<()> {
    let code = SetupCode::decode(text)?;
    code.check_current()?;
    let name = &code.agent;
    ensure!(
        args.agent.as_ref().is_none_or(|expected| expected == name),
        "the setup code is for agent {name}"
    );
    let known = config.agents.get(name);
    ensure!(
        known.is_none_or(|known| known.operated_by == OperatedBy::Person),
        "this is the agent's computer. Run the code on your own, which it cannot read"
    );
    eprintln!(
        "Setup code of agent {name} for database {}.\nIts fingerprint must be the one that the agent showed you: {}",
        visible(&code.database),
        style(code.fingerprint()?).bold().for_stderr()
    );
    let admin = admin_login::connect().await?;
    let session = Session::open(&admin.client, &admin.target).await?;
    code.check_usable(&session).await?;
    if code.kind == SetupKind::Upgrade {
        ensure!(
            !args.dry_run,
            "`basalt upgrade --dry-run` shows an upgrade's SQL"
        );
        terminal::require_consent(args.yes, "Upgrade the guard to this basalt's?", false)?;
        admin::upgrade(&session, Some((code.id, name))).await?;
        terminal::success("Upgraded the guard");
        return Ok(());
    }
    let password = code
        .verifier
        .clone()
        .map_or(Password::Keep, Password::Verifier);
    let login = Login::with_person(&session, name, known, password, args.rotate_password).await?;
    let job = Job {
        args,
        config,
        admin: &admin,
        session: &session,
        login: &login,
    };
    if job.carry_out(&code.request, Some(code.id)).await? {
        eprintln!(
            "Tell the agent that its setup is done. When it asks for an approval, sign it from this \
             computer with `basalt approve --open`, and never on a page that the agent serves."
        );
    }
    Ok(())
}
