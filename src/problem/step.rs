//! Next steps: how the catalogue writes them, and how a reader gets them.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::facts::Filler;
use super::{Channel, OperatedBy};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Actor {
    Agent,
    Person,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum Action {
    CallTool,
    ReviseCall,
    RetrySmallerBatches,
    AskPerson,
    EndTurn,
    Stop,
    RunCommand,
    OpenLink,
    TellAgent,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct NextStep {
    pub actor: Actor,
    pub action: Action,
    pub text: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub arguments: Option<Map<String, Value>>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub repeat_call: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_rows: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
}

/// A step in the catalogue. Its strings are templates.
#[derive(Clone, Copy)]
pub(super) enum Step {
    /// Tool, arguments, text. Only for a reader who has the tools.
    Call(&'static str, Arguments, &'static str),
    /// Like `Call`, with the arguments laid over the call that failed.
    Repeat(&'static str, Arguments, &'static str),
    Revise(&'static str),
    /// What a SQL client does in place of a tool call.
    OnWire(&'static str),
    SmallerBatches(&'static str),
    Ask(&'static str),
    EndTurn(&'static str),
    Stop(&'static str),
    /// Command, text: for the person.
    Run(&'static str, &'static str),
    /// Command, text: for whoever operates the engine's machine.
    Operate(&'static str, &'static str),
    /// A command that opens the same page, text.
    Open(&'static str, &'static str),
    Tell(&'static str),
}

pub(super) type Arguments = &'static [(&'static str, Argument)];

#[derive(Clone, Copy)]
pub(super) enum Argument {
    Text(&'static str),
    Number(u32),
    True,
}

/// The steps that apply to this reader and whose facts are known.
pub(super) fn fill(steps: &[Step], filler: Filler<'_>) -> Vec<NextStep> {
    steps.iter().filter_map(|step| step.fill(filler)).collect()
}

impl Step {
    /// Who acts, how, and the text's template.
    pub fn outline(self, operated_by: OperatedBy) -> (Actor, Action, &'static str) {
        match self {
            Self::Call(_, _, text) | Self::Repeat(_, _, text) => {
                (Actor::Agent, Action::CallTool, text)
            }
            Self::Revise(text) | Self::OnWire(text) => (Actor::Agent, Action::ReviseCall, text),
            Self::SmallerBatches(text) => (Actor::Agent, Action::RetrySmallerBatches, text),
            Self::Ask(text) => (Actor::Agent, Action::AskPerson, text),
            Self::EndTurn(text) => (Actor::Agent, Action::EndTurn, text),
            Self::Stop(text) => (Actor::Agent, Action::Stop, text),
            Self::Operate(_, text) if operated_by == OperatedBy::Agent => {
                (Actor::Agent, Action::RunCommand, text)
            }
            Self::Run(_, text) | Self::Operate(_, text) => {
                (Actor::Person, Action::RunCommand, text)
            }
            Self::Open(_, text) => (Actor::Person, Action::OpenLink, text),
            Self::Tell(text) => (Actor::Person, Action::TellAgent, text),
        }
    }

    fn fill(self, filler: Filler<'_>) -> Option<NextStep> {
        let on_wire = filler.audience.channel == Channel::Wire;
        let (actor, action, text) = self.outline(filler.audience.operated_by);
        let mut step = NextStep {
            actor,
            action,
            text: filler.text(text)?,
            tool: None,
            arguments: None,
            repeat_call: matches!(self, Self::Repeat(..)),
            max_rows: None,
            command: None,
            url: None,
        };
        match self {
            Self::Call(..) | Self::Repeat(..) if on_wire => return None,
            Self::OnWire(_) if !on_wire => return None,
            Self::Call(tool, arguments, _) | Self::Repeat(tool, arguments, _) => {
                step.tool = Some(tool.to_owned());
                step.arguments = Some(fill_arguments(arguments, filler)?);
            }
            Self::SmallerBatches(_) => step.max_rows = Some(filler.text("{limit}")?.parse().ok()?),
            Self::Run(command, _) | Self::Operate(command, _) => {
                step.command = Some(filler.text(command)?);
            }
            Self::Open(command, _) => {
                step.url = Some(filler.text("{url}")?);
                step.command = filler.text(command);
            }
            _ => {}
        }
        Some(step)
    }
}

fn fill_arguments(arguments: Arguments, filler: Filler<'_>) -> Option<Map<String, Value>> {
    let fill = |(name, argument): &(&str, Argument)| {
        let value = match *argument {
            Argument::Text(template) => filler.text(template)?.into(),
            Argument::Number(number) => number.into(),
            Argument::True => true.into(),
        };
        Some((filler.text(name)?, value))
    };
    arguments.iter().map(fill).collect()
}
