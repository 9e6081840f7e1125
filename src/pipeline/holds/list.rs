//! What waits for a person: held writes, undos and allowances.

use std::cmp::Reverse;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use uuid::Uuid;

use crate::guard::holds::{Hold, OpenRevert, Window};
use crate::pipeline::page::{Page, Paging};
use crate::pipeline::signing::{self, Request, Status};
use crate::pipeline::{Agent, argument, ledger};
use crate::problem::{Advice, Channel, Fact, Facts, Result, Situation, command};

/// The inbox shows the newest of each kind.
const NEWEST: Window<'_> = Window {
    status: None,
    after: None,
    newest_first: true,
    max: 200,
};

#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ListArgs {
    pub kind: Option<Kind>,
    pub run_id: Option<String>,
    pub status: Option<Stage>,
    pub limit: Option<i64>,
    pub cursor: Option<String>,
    pub sort: Option<String>,
    pub reissue_link: Option<bool>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Kind {
    Approval,
    Revert,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "UPPERCASE")]
#[strum(serialize_all = "UPPERCASE")]
pub enum Stage {
    Pending,
    Approved,
    Applying,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Item {
    kind: Kind,
    #[serde(flatten)]
    fields: Map<String, Value>,
    #[serde(flatten)]
    advice: Advice,
}

enum Open {
    Hold(Box<Hold>),
    Revert(Box<OpenRevert>),
}

impl Open {
    fn request(&self) -> &Request {
        match self {
            Self::Hold(hold) => &hold.request,
            Self::Revert(revert) => &revert.request,
        }
    }
}

/// The `list_pending` tool.
pub async fn list(agent: &Agent, args: ListArgs) -> Result<Page<Item>> {
    let paging = Paging::new(args.limit, args.cursor.as_deref(), args.sort.as_deref())?;
    let run_id = args
        .run_id
        .as_deref()
        .map(|id| argument::id("runId", id))
        .transpose()?;
    if let Some(run_id) = run_id {
        ledger::join_run(agent, run_id).await?;
    }
    let window = Window {
        status: args.status.map(Into::into),
        after: paging.after,
        newest_first: !paging.ascending,
        max: paging.fetch(),
    };
    let id = |open: &Open| open.request().id;
    let mut pages = Vec::new();
    if args.kind != Some(Kind::Revert) && args.status != Some(Stage::Applying) {
        // A new run's task may still be in the spool.
        ledger::deliver(agent).await?;
        let holds = agent.guard.open_holds(run_id, window).await?;
        pages.push(
            paging.page(
                holds
                    .into_iter()
                    .map(|hold| Open::Hold(hold.into()))
                    .collect(),
                id,
            ),
        );
    }
    if args.kind != Some(Kind::Approval) && args.status != Some(Stage::Approved) && run_id.is_none()
    {
        let reverts = agent.guard.open_reverts(window).await?;
        pages.push(
            paging.page(
                reverts
                    .into_iter()
                    .map(|revert| Open::Revert(revert.into()))
                    .collect(),
                id,
            ),
        );
    }
    let page = paging.merge(pages, id);
    let mut items = Vec::with_capacity(page.items.len());
    for open in page.items {
        let mut request = open.request().clone();
        if args.reissue_link == Some(true) && request.status == Status::Pending {
            request = signing::reissue_link(agent, request.id, request.purpose).await?;
        }
        items.push(item(agent, open, &request));
    }
    Ok(Page {
        items,
        next_cursor: page.next_cursor,
    })
}

fn item(agent: &Agent, open: Open, request: &Request) -> Item {
    let is_pending = request.status == Status::Pending;
    let (kind, url_field, situation, mut fields) = match open {
        Open::Hold(hold) => {
            let situation = if is_pending {
                Situation::HoldPending
            } else {
                Situation::HoldApproved
            };
            (Kind::Approval, "approvalUrl", situation, hold_fields(&hold))
        }
        Open::Revert(revert) => {
            let situation = if is_pending {
                Situation::RevertPending
            } else {
                Situation::RevertApplying
            };
            (Kind::Revert, "revertUrl", situation, revert.summary)
        }
    };
    let mut put = |name: &str, value: String| fields.insert(name.to_owned(), value.into());
    put("createdAt", format!("{:.0}", request.created_at));
    put("expiresAt", format!("{:.0}", request.expires_at));
    if is_pending {
        put("approveCommand", command::approve(&agent.name, request.id));
    }
    if is_pending && agent.site.pages_served {
        put(url_field, request.link(agent));
    }
    fields.retain(|_, value| !value.is_null());
    let mut facts = Facts::default().with(Fact::Id, request.id);
    for (fact, name) in [
        (Fact::Url, url_field),
        (Fact::Headline, "headline"),
        (Fact::ExpiresAt, "expiresAt"),
    ] {
        if let Some(Value::String(text)) = fields.get(name) {
            facts = facts.with(fact, text);
        }
    }
    let advice = situation.advice(&facts, &agent.audience(Channel::Tool));
    Item {
        kind,
        fields,
        advice,
    }
}

fn hold_fields(hold: &Hold) -> Map<String, Value> {
    let fields = [
        ("approvalId", json!(hold.id)),
        ("runId", json!(hold.run_id)),
        ("taskId", json!(hold.task_id)),
        ("intent", json!(hold.intent)),
        ("statement", json!(hold.statement)),
        ("params", hold.params.clone().unwrap_or(json!([]))),
        (
            "assignedColumns",
            json!(hold.assigned_columns.as_deref().unwrap_or_default()),
        ),
        ("rows", json!(hold.rows)),
        ("status", json!(hold.status)),
        ("headline", json!(hold.headline)),
    ];
    fields
        .into_iter()
        .map(|(name, value)| (name.to_owned(), value))
        .collect()
}

/// The run's holds that have been neither applied nor given up, newest first.
pub async fn of_run(agent: &Agent, run_id: Uuid) -> Result<Vec<Hold>> {
    agent.guard.open_holds(Some(run_id), NEWEST).await
}

/// A hold, undo or allowance that is not finished, in the few words of an inbox or a notice.
#[derive(Clone, Debug)]
pub struct Waiting {
    pub request: Request,
    pub headline: String,
    pub intent: String,
    pub run_id: Option<Uuid>,
}

/// Newest first.
pub async fn waiting(agent: &Agent) -> Result<Vec<Waiting>> {
    let holds = agent
        .guard
        .open_holds(None, NEWEST)
        .await?
        .into_iter()
        .map(|hold| Waiting {
            request: hold.request,
            headline: hold.headline,
            intent: hold.intent,
            run_id: Some(hold.run_id),
        });
    let reverts = agent
        .guard
        .open_reverts(NEWEST)
        .await?
        .into_iter()
        .map(|revert| {
            let text = |name| {
                revert
                    .summary
                    .get(name)
                    .and_then(Value::as_str)
                    .unwrap_or_default()
                    .to_owned()
            };
            Waiting {
                headline: text("headline"),
                intent: text("intent"),
                run_id: None,
                request: revert.request,
            }
        });
    let allowances = agent
        .guard
        .open_allowances()
        .await?
        .into_iter()
        .map(|allowance| Waiting {
            request: allowance.request,
            headline: allowance.headline,
            intent: allowance.intent,
            run_id: Some(allowance.run_id),
        });
    let mut waiting: Vec<_> = holds.chain(reverts).chain(allowances).collect();
    waiting.sort_by_key(|waiting| Reverse(waiting.request.created_at));
    Ok(waiting)
}
