//! Whether Basalt is ready for an agent and, if not, what to do about it.

mod database;
mod machine;
mod readiness;

use serde::{Deserialize, Serialize};

pub use self::database::{Excess, Gap};
pub use self::readiness::{Readiness, require_guard};
use super::{Agent, Engine};
use crate::config::{Setup, SetupKind};
use crate::guard::install::Comparison;
pub use crate::guard::install::GuardState;
use crate::problem::{
    Audience, Cause, Channel, Fact, Facts, Finding, OperatedBy, Problem, Report, Severity,
};

const BUILD: &str = concat!("v", env!("CARGO_PKG_VERSION"));

/// What only the process that asks can know.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Caller {
    pub sees_admin_url: bool,
    pub sees_database_password: bool,
    pub operated_by: OperatedBy,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    pub agent: String,
    pub operated_by: OperatedBy,
    pub enforcement: Enforcement,
    pub ready: bool,
    pub engine: EngineStatus,
    pub guard: Comparison,
    pub pages: Pages,
    pub passkeys: Passkeys,
    pub setup: SetupStatus,
    pub problems: Vec<Report>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum Enforcement {
    EngineAndGuard,
    GuardOnly,
}

#[derive(Default, Serialize, Deserialize)]
pub struct EngineStatus {
    pub reachable: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub build: Option<String>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Pages {
    pub served: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
}

/// Terminal keys count too. A removed key is registered, and not active.
#[derive(Default, Serialize, Deserialize)]
pub struct Passkeys {
    pub registered: usize,
    pub active: usize,
}

#[derive(Default, Serialize, Deserialize)]
pub struct SetupStatus {
    pub state: SetupState,
    #[serde(flatten)]
    pub code: Option<SetupSummary>,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum SetupState {
    Pending,
    Expired,
    Done,
    #[default]
    None,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SetupSummary {
    pub setup_id: uuid::Uuid,
    pub kind: SetupKind,
    pub expires_at: jiff::Timestamp,
    pub fingerprint: String,
}

/// The status as the engine sees it. It never fails: problems are its result.
pub async fn report(engine: &Engine, agent: &Agent, caller: &Caller) -> Status {
    let mut draft = Draft::new(agent.audience(Channel::Tool), caller);
    draft.status.engine = EngineStatus {
        reachable: true,
        build: Some(BUILD.to_owned()),
    };
    draft.status.pages = Pages {
        served: agent.site.pages_served,
        url: agent.site.pages_served.then(|| agent.site.origin.clone()),
    };
    let config = engine.config();
    let ((), findings) = tokio::join!(
        database::examine(agent, &mut draft),
        machine::examine(&config, agent)
    );
    for (finding, detail) in findings {
        draft.add(finding, detail);
    }
    draft.finish()
}

/// For `basalt mcp`, which has no way to the database but the engine.
pub fn without_engine(agent_name: &str, caller: &Caller, why: &Problem) -> Status {
    let audience = Audience {
        agent: agent_name,
        origin: "",
        operated_by: caller.operated_by,
        channel: Channel::Tool,
    };
    let mut draft = Draft::new(audience, caller);
    draft.engine_fails(why);
    draft.finish()
}

/// For `basalt status`, which can look at the database itself. `why` is `None` on a machine that
/// only approves for an agent, and so runs no engine.
pub async fn from_here(agent: &Agent, caller: &Caller, why: Option<&Problem>) -> Status {
    let mut draft = Draft::new(agent.audience(Channel::Tool), caller);
    if let Some(why) = why {
        draft.engine_fails(why);
    }
    database::examine(agent, &mut draft).await;
    draft.finish()
}

struct Draft<'a> {
    status: Status,
    audience: Audience<'a>,
    facts: Facts,
}

impl<'a> Draft<'a> {
    fn new(audience: Audience<'a>, caller: &Caller) -> Self {
        // Whoever runs the engine's machine can read the engine's files.
        let exposed = caller.sees_database_password || audience.operated_by == OperatedBy::Agent;
        let status = Status {
            agent: audience.agent.to_owned(),
            operated_by: audience.operated_by,
            enforcement: if exposed {
                Enforcement::GuardOnly
            } else {
                Enforcement::EngineAndGuard
            },
            ready: false,
            engine: EngineStatus::default(),
            guard: Comparison::without(GuardState::Unknown),
            pages: Pages::default(),
            passkeys: Passkeys::default(),
            setup: SetupStatus::default(),
            problems: Vec::new(),
        };
        let mut draft = Self {
            status,
            audience,
            facts: Facts::default(),
        };
        if caller.sees_admin_url {
            draft.add(Finding::AdminUrlExposed, None);
        }
        draft
    }

    /// `detail` is the specifics, for the agent and the person alike.
    fn add(&mut self, finding: Finding, detail: Option<String>) -> &mut Report {
        let facts = match &detail {
            Some(detail) => self.facts.clone().with(Fact::Note, detail),
            None => self.facts.clone(),
        };
        let mut report = finding.report(&facts, &self.audience);
        if let Some(detail) = detail {
            report.message = format!("{}: {}", report.message, detail.replace('\n', " "));
        }
        self.status.problems.push_mut(report)
    }

    fn engine_fails(&mut self, why: &Problem) {
        let refused = why.cause() == Cause::CredentialRejected;
        self.status.engine.reachable = refused;
        let finding = if refused {
            Finding::CredentialRejected
        } else {
            Finding::EngineUnreachable
        };
        self.add(finding, None).message = why.message().to_string();
    }

    fn note_setup(&mut self, setup: &Setup, state: SetupState) {
        self.facts = Facts::default().with(Fact::SetupCode, &setup.code);
        self.status.setup = SetupStatus {
            state,
            code: Some(SetupSummary {
                setup_id: setup.id,
                kind: setup.kind,
                expires_at: setup.expires_at,
                fingerprint: setup.fingerprint.clone(),
            }),
        };
    }

    fn finish(self) -> Status {
        let mut status = self.status;
        status.problems.sort_by_key(|problem| problem.severity);
        let first = status.problems.first();
        status.ready = first.is_none_or(|problem| problem.severity != Severity::Error);
        status
    }
}
