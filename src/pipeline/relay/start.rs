//! From a client's startup parameters to a running relay.

use std::sync::Arc;

use bytes::BytesMut;
use tokio::sync::mpsc;

use super::session::{Change, Session, Settings};
use super::{Client, Interrupt, Relay, report};
use crate::pipeline::pool::Lease;
use crate::pipeline::status::GuardState;
use crate::pipeline::{Agent, argument, ledger};
use crate::problem::{Channel, Facts, Result, Warning};
use crate::rules::settings::{self, Setting};

/// A database connection that waits for its client to be greeted.
pub struct Opened {
    agent: Arc<Agent>,
    server: Lease,
    settings: Settings,
    guard_state: GuardState,
}

/// Checks the startup settings and gets a database connection that has them.
///
/// `run` comes from the user name, the one thing that `basalt run` can pass through every driver.
pub async fn open(
    agent: &Arc<Agent>,
    run: Option<&str>,
    parameters: Vec<(String, String)>,
) -> Result<Opened> {
    let guard_state = agent.ready().await?;
    // As in Postgres, a parameter of its own wins over the same one in `options`.
    let (options, named): (Vec<_>, Vec<_>) = parameters
        .into_iter()
        .partition(|(name, _)| name == "options");
    let mut startup = match run {
        Some(run) => settings_of_run(agent, run).await?,
        None => Vec::new(),
    };
    for (_, text) in options {
        startup.extend(settings::split_options(&text)?);
    }
    startup.extend(named);

    let checked: Vec<_> = startup
        .iter()
        .map(|(name, value)| settings::check(name, value))
        .collect::<Result<_>>()?;
    let intent = checked.iter().rev().find_map(|setting| match setting {
        Setting::Intent(intent) => Some(intent.as_deref()),
        _ => None,
    });
    let mut settings = Settings::new(match intent.flatten() {
        Some(intent) => ledger::shared_run(agent, intent),
        None => ledger::open_run(agent, None),
    });
    let own_run = Arc::clone(&settings.run);
    for setting in checked {
        if let Some(change) = Change::of(agent, setting, &own_run).await? {
            settings.apply(&change);
        }
    }
    let server = agent.pool.session(&startup).await?;
    Ok(Opened {
        agent: Arc::clone(agent),
        server,
        settings,
        guard_state,
    })
}

async fn settings_of_run(agent: &Agent, run: &str) -> Result<Vec<(String, String)>> {
    let intent = ledger::run_intent(agent, argument::id("the run in the user name", run)?).await?;
    let settings = [
        ("basalt.run", Some(run.to_owned())),
        ("basalt.intent", intent),
        ("basalt.wait", Some("24h".to_owned())),
    ];
    Ok(settings
        .into_iter()
        .filter_map(|(name, value)| Some((name.to_owned(), value?)))
        .collect())
}

impl Opened {
    pub fn process_id(&self) -> i32 {
        self.server.process_id().unwrap_or_default()
    }

    /// The server's own parameters, and any warning.
    pub fn put_greeting(&self, out: &mut BytesMut) {
        for (name, value) in &self.server.parameters {
            report::put_parameter(out, name, value);
        }
        if self.guard_state == GuardState::UpgradeAvailable {
            let audience = self.agent.audience(Channel::Wire);
            report::put_warning(
                out,
                &Warning::GuardUpgradeAvailable.notice(&Facts::default(), &audience),
            );
        }
    }

    /// Relays until either side leaves.
    pub async fn serve(self, mut client: Client, interrupts: mpsc::Receiver<Interrupt>) {
        client.max_frame_bytes = super::MAX_MESSAGE_BYTES;
        let session = Session::new(self.settings);
        let relay = Relay {
            agent: self.agent,
            client,
            server: self.server,
            interrupts,
            draining: false,
            inbox: super::inbox::Inbox::default(),
            queue: super::queue::Queue::default(),
            outbox: super::outbox::Outbox::default(),
            statements: super::names::Names::default(),
            portals: super::names::Names::default(),
            own: super::prepared::OwnState::default(),
            ahead: session.clone(),
            known: session,
            work: super::work::Work::default(),
            seen: ledger::Seen::default(),
            outcome: super::failures::Outcome::Fine,
            told_parameters: None,
            recorded_bytes: 0,
            unwanted_reply_bytes: 0,
        };
        relay.run().await;
    }
}
