//! The settings that the relay acts on, following transactions and savepoints as Postgres's own do.

use std::sync::Arc;
use std::time::Duration;

use crate::pipeline::Agent;
use crate::pipeline::ledger::{self, Run};
use crate::problem::Result;
use crate::rules::settings::Setting;
use crate::rules::{Kind, SearchPath};

#[derive(Clone)]
pub struct Settings {
    pub intent: Option<Arc<str>>,
    pub run: Arc<Run>,
    /// How long a held write waits for its approval. Unset, only a write that is sent again waits.
    pub wait: Option<Duration>,
    pub search_path: SearchPath,
}

/// A new value for one of the [`Settings`].
#[derive(Clone)]
pub enum Change {
    Intent(Option<Arc<str>>),
    Run(Arc<Run>),
    Wait(Option<Duration>),
    SearchPath(SearchPath),
}

pub struct Assigned {
    pub change: Change,
    /// It lasts only to the end of the transaction.
    pub local: bool,
}

#[derive(Clone)]
pub struct Session {
    startup: Settings,
    committed: Settings,
    state: State,
    savepoints: Vec<(Box<str>, State)>,
    in_block: bool,
    /// The block was not begun by a BEGIN: see `open_pipeline`.
    in_pipeline: bool,
    failed: bool,
}

/// All that rolling back to a savepoint restores.
#[derive(Clone)]
struct State {
    current: Settings,
    /// What is left of `current` after a commit.
    lasting: Settings,
    writes: usize,
    setting_statements: usize,
}

impl Settings {
    pub fn new(run: Arc<Run>) -> Self {
        Self {
            intent: None,
            run,
            wait: None,
            search_path: SearchPath::default(),
        }
    }

    pub fn apply(&mut self, change: &Change) {
        match change.clone() {
            Change::Intent(intent) => self.intent = intent,
            Change::Run(run) => self.run = run,
            Change::Wait(wait) => self.wait = wait,
            Change::SearchPath(search_path) => self.search_path = search_path,
        }
    }
}

impl Change {
    /// `None` for a setting that only Postgres acts on.
    pub async fn of(agent: &Agent, setting: Setting, own_run: &Arc<Run>) -> Result<Option<Self>> {
        Ok(Some(match setting {
            Setting::Intent(intent) => Self::Intent(intent.map(Arc::from)),
            Setting::Run(Some(id)) => Self::Run(ledger::join_run(agent, id).await?),
            Setting::Run(None) => Self::Run(Arc::clone(own_run)),
            Setting::Wait(wait) => Self::Wait(Some(wait)),
            Setting::SearchPath(search_path) => Self::SearchPath(search_path),
            _ => return Ok(None),
        }))
    }

    /// What `RESET name` does.
    pub fn reset(name: &str, startup: &Settings) -> Option<Self> {
        Some(match name {
            "basalt.intent" => Self::Intent(startup.intent.clone()),
            "basalt.run" => Self::Run(Arc::clone(&startup.run)),
            "basalt.wait" => Self::Wait(startup.wait),
            "search_path" => Self::SearchPath(startup.search_path.clone()),
            _ => return None,
        })
    }
}

impl Session {
    pub fn new(startup: Settings) -> Self {
        Self {
            committed: startup.clone(),
            state: State::new(&startup),
            startup,
            savepoints: Vec::new(),
            in_block: false,
            in_pipeline: false,
            failed: false,
        }
    }

    pub fn startup(&self) -> &Settings {
        &self.startup
    }

    pub fn settings(&self) -> &Settings {
        &self.state.current
    }

    /// Between BEGIN and its end.
    pub fn in_block(&self) -> bool {
        self.in_block
    }

    pub fn in_pipeline(&self) -> bool {
        self.in_pipeline
    }

    /// The write statements that the open transaction would commit.
    pub fn writes(&self) -> usize {
        self.state.writes
    }

    /// The statements of the open transaction that [`changes_settings`].
    pub fn setting_statements(&self) -> usize {
        self.state.setting_statements
    }

    pub fn has_failed(&self) -> bool {
        self.failed
    }

    /// Follows a statement that succeeded.
    pub fn follow(&mut self, kind: &Kind, assigned: &[Assigned]) {
        self.state.setting_statements += usize::from(changes_settings(kind));
        for Assigned { change, local } in assigned {
            self.state.current.apply(change);
            if !local {
                self.state.lasting.apply(change);
            }
        }
        match kind {
            Kind::Begin => self.in_block = true,
            Kind::Commit { chain } => self.end_transaction(*chain),
            Kind::Rollback { chain } => {
                self.failed = true;
                self.end_transaction(*chain);
            }
            Kind::Savepoint(name) => self
                .savepoints
                .push((name.as_str().into(), self.state.clone())),
            Kind::Release(name) => {
                if let Some(place) = self.place_of(name) {
                    self.savepoints.truncate(place);
                }
            }
            Kind::RollbackTo(name) => {
                if let Some(place) = self.place_of(name) {
                    self.savepoints.truncate(place + 1);
                    self.state = self.savepoints[place].1.clone();
                    self.failed = false;
                }
            }
            Kind::ResetAll | Kind::DiscardAll => {
                self.state.current = self.startup.clone();
                self.state.lasting = self.startup.clone();
            }
            _ => {}
        }
        // DISCARD ALL commits by itself, so a later error in its segment does not take it back.
        if matches!(kind, Kind::DiscardAll) {
            self.end_transaction(false);
        }
    }

    pub fn note_write(&mut self) {
        self.state.writes += 1;
    }

    pub fn note_error(&mut self) {
        self.failed = true;
    }

    /// A held transaction was applied after all.
    pub fn forgive_error(&mut self) {
        self.failed = false;
    }

    /// Follows the transaction status of a `ReadyForQuery`.
    pub fn follow_status(&mut self, status: u8) {
        if status == b'I' {
            self.end_transaction(false);
        } else {
            self.in_pipeline |= !self.in_block;
            self.in_block = true;
            self.failed = status == b'E';
        }
    }

    fn end_transaction(&mut self, chain: bool) {
        if self.state.setting_statements > 0 {
            if !self.failed {
                self.committed = self.state.lasting.clone();
            }
            self.state = State::new(&self.committed);
        }
        self.state.writes = 0;
        self.savepoints.clear();
        self.in_block = chain;
        self.in_pipeline = false;
        self.failed = false;
    }

    fn place_of(&self, savepoint: &str) -> Option<usize> {
        self.savepoints
            .iter()
            .rposition(|(name, _)| **name == *savepoint)
    }
}

impl State {
    fn new(settings: &Settings) -> Self {
        Self {
            current: settings.clone(),
            lasting: settings.clone(),
            writes: 0,
            setting_statements: 0,
        }
    }
}

pub fn changes_settings(kind: &Kind) -> bool {
    match kind {
        Kind::Read { settings, .. } => !settings.is_empty(),
        Kind::Set(_) | Kind::SetTransaction | Kind::ResetAll | Kind::DiscardAll => true,
        _ => false,
    }
}
