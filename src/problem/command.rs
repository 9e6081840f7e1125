//! The commands that messages and next steps tell a person to run.

use std::fmt::Display;

use super::facts::Filler;
use super::{Audience, Channel, Fact, Facts, OperatedBy};

/// A template names one of these as `{$name}`.
pub(super) fn named(name: &str) -> Option<&'static str> {
    Some(match name.strip_prefix('$')? {
        "add-passkey" => "basalt init --agent {agent} --add-passkey",
        "all-rows" => "basalt init --agent {agent} --agent-rls=all-rows",
        "allow-function" => "basalt init --agent {agent} --allow-function {function}",
        "approve" => "basalt approve --agent {agent} --open {id}",
        "grant" => "basalt init --agent {agent} --{access} {table}",
        "init" => "basalt init --agent {agent}",
        "new-setup-code" => "basalt init --remote --agent {agent}",
        "passkeys" => "basalt passkey list --agent {agent}",
        "preview" => "basalt revert --agent {agent} --{scope} {scopeId} --dry-run",
        "resume" => "basalt resume --agent {agent}",
        "revert" => "basalt revert --agent {agent} --{scope} {scopeId} --open",
        "rotate-password" => "basalt init --agent {agent} --rotate-password",
        "serve" => "basalt serve",
        "setup" => "basalt init --setup-code {setupCode}",
        "status" => "basalt status --agent {agent}",
        "upgrade" => "basalt upgrade --agent {agent}",
        "verify" => "basalt verify --agent {agent}",
        _ => return None,
    })
}

pub fn approve(agent: &str, id: impl Display) -> String {
    filled("{$approve}", agent, &Facts::default().with(Fact::Id, id))
}

/// `scope` is `change`, `run` or `task`.
pub fn revert(agent: &str, scope: &str, id: impl Display) -> String {
    let facts = Facts::default()
        .with(Fact::Scope, scope)
        .with(Fact::ScopeId, id);
    filled("{$revert}", agent, &facts)
}

fn filled(template: &str, agent: &str, facts: &Facts) -> String {
    let audience = &Audience {
        agent,
        origin: "",
        operated_by: OperatedBy::Person,
        channel: Channel::Terminal,
    };
    Filler { facts, audience }
        .text(template)
        .unwrap_or_default()
}
