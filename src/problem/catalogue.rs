//! What each cause says to the agent and to the person, and what each should do next.

use super::Cause;
use super::step::Argument::{Number, Text, True};
use super::step::Step::{
    self, Ask, Call, EndTurn, OnWire, Open, Operate, Repeat, Revise, Run, SmallerBatches, Stop,
    Tell,
};

#[derive(Clone, Copy)]
pub(super) struct Entry {
    /// Stands in when the caller has nothing more specific. It names no facts.
    pub message: &'static str,
    /// Lines whose facts are missing are left out.
    pub person: &'static str,
    pub steps: &'static [Step],
}

pub(super) const fn entry(
    message: &'static str,
    person: &'static str,
    steps: &'static [Step],
) -> Entry {
    Entry {
        message,
        person,
        steps,
    }
}

pub(super) const OPEN_HOLD: Step = Open("{$approve}", "Check the rows and approve them.");
pub(super) const OPEN_REVERT: Step = Open("{$approve}", "Check the undo and approve it.");
pub(super) const ADD_PASSKEY: Step = Run("{$add-passkey}", "Enrol a passkey.");
pub(super) const TELL_APPROVED: Step = Tell("Tell the agent once you have approved.");
pub(super) const HAND_OVER: Step = EndTurn("Show the person their message and end your turn.");
pub(super) const PENDING_LINES: Step = Call(
    "revert_plan",
    &[
        ("revertId", Text("{id}")),
        ("pending", True),
        ("limit", Number(200)),
    ],
    "Get the lines that are still pending.",
);
pub(super) const RUN_SETUP: Step = Run("{$setup}", "Run this on your own computer.");
pub(super) const NEW_SETUP_CODE: Step = Operate("{$new-setup-code}", "Make a new setup code.");
pub(super) const UPGRADE: Step = Run("{$upgrade}", "Upgrade the guard.");
pub(super) const START_ENGINE: Step = Operate("{$serve}", "Start the engine.");
pub(super) const CHECK_STATUS: Step = Run("{$status}", "See what is wrong and how to mend it.");
const LIST_PASSKEYS: Step = Run("{$passkeys}", "See which passkeys are enrolled.");
const LIST_RUNS: Step = Call("list_runs", &[], "Take the id from your own runs.");
const LIST_PENDING: Step = Call("list_pending", &[], "See your own holds and undos.");
const SHOW_PLAN: Step = Call(
    "revert_plan",
    &[("revertId", Text("{id}"))],
    "See how the plan stands.",
);
const WAIT_FOR_APPROVAL: Step = Repeat(
    "write",
    &[("approvalId", Text("{id}")), ("runId", Text("{run}"))],
    "Show the person their message, then repeat this write once; it waits for the approval. Do not split it.",
);
const RESEND_ON_WIRE: Step = OnWire(
    "Have a person approve it, then send the same write again or run CALL basalt.apply('{id}').",
);
const ASK_TO_PREPARE_AGAIN: Step = Ask("Ask the person whether to prepare the undo again.");
const REVERT_AGAIN: Step = Run("{$revert}", "Start a new undo and sign it.");
const NOTHING_MORE: Step = Stop("Tell the person; there is nothing to undo.");

#[expect(
    clippy::too_many_lines,
    reason = "one table, checked for completeness by the match"
)]
pub(super) const fn of(cause: Cause) -> Entry {
    match cause {
        Cause::IntentRequired => entry(
            "the write gives no intent",
            "",
            &[
                OnWire(
                    "Put /* intent: why */ in the statement, or SET basalt.intent = 'why' first.",
                ),
                Revise("Send it again with one sentence on why the change is made."),
            ],
        ),
        Cause::StaleRead => entry(
            "a row changed after this run read it",
            "",
            &[Revise(
                "Read the row again, decide from its new values, and send a new write.",
            )],
        ),

        Cause::ParseError => entry(
            "the SQL does not parse",
            "",
            &[Revise("Correct the SQL and send it again.")],
        ),
        Cause::MultipleStatements => entry(
            "the call holds more than one statement",
            "",
            &[Revise("Make one call for each statement.")],
        ),
        Cause::WrongTool => entry(
            "this statement belongs to the other tool",
            "",
            &[Revise(
                "Use query for a SELECT, and write for an INSERT, UPDATE or DELETE.",
            )],
        ),
        Cause::DdlNotAllowed => entry(
            "agents cannot create, alter, drop or truncate",
            "Agent {agent} tried to change the structure of the database, and Basalt stopped it. If you want that change, make it over your own connection.",
            &[
                Stop("Agents cannot change the schema by any route, so do not try again."),
                Ask("Describe the schema change to the person, who can make it."),
            ],
        ),
        Cause::StatementNotAllowed => entry(
            "agents cannot run this kind of statement",
            "",
            &[Revise(
                "Do the work with an ordinary SELECT, INSERT, UPDATE or DELETE.",
            )],
        ),
        Cause::SelectInto => entry(
            "SELECT INTO would create a table",
            "",
            &[Revise("Leave out the INTO clause.")],
        ),
        Cause::LockingRead => entry(
            "a read through this tool cannot lock rows",
            "",
            &[Revise(
                "Leave out FOR UPDATE or FOR SHARE; a later write is checked against this read anyway.",
            )],
        ),
        Cause::MergeNotAllowed => entry(
            "agents cannot run MERGE",
            "",
            &[Revise(
                "Use INSERT … ON CONFLICT, or an UPDATE and an INSERT.",
            )],
        ),
        Cause::DataModifyingWith => entry(
            "a WITH clause changes data",
            "",
            &[Revise("Send each change as a write of its own.")],
        ),
        Cause::FunctionNotAllowed => entry(
            "the statement calls a function that is not allowed",
            "",
            &[
                Revise("Do without that function, or ask the person to allow it."),
                Run(
                    "{$allow-function}",
                    "Allow the function, if you trust what it does.",
                ),
            ],
        ),
        Cause::NotRepeatable => entry(
            "this write needs approval, but would not give the same rows a second time",
            "",
            &[Revise(
                "Work out the changing values first and pass them as parameters.",
            )],
        ),
        Cause::NoPrimaryKey => entry(
            "the table has no primary key, so its rows cannot be recorded",
            "Agent {agent} tried to write to a table that has no primary key. Basalt needs one to record and undo changes.\nAdd a primary key to {table}, then run: {$init}",
            &[Stop(
                "This table cannot be written until it has a primary key; tell the person.",
            )],
        ),
        Cause::NotAllowed => entry(
            "the guard refused the statement",
            "",
            &[Stop("Do not try to reach the same end another way.")],
        ),
        Cause::TableUnguarded => entry(
            "the guard does not cover a table that this write would change",
            "Agent {agent} tried a write that the guard could not have recorded, so it was stopped.\nTo bring the guard in line with the schema: {$init}",
            &[
                Stop("This write cannot be recorded yet; tell the person."),
                Run("{$init}", "Guard the table."),
            ],
        ),

        Cause::RowLimitExceeded => entry(
            "the write changes more rows than this agent's limit",
            "Agent {agent} tried to change more rows at once than it may, and nothing was changed.\nIts limit is {limit} rows, counting cascades.\nDo the job yourself, permit it with `basalt run --max-rows`, or tell the agent to send batches for you to approve.",
            &[
                Ask("Ask the person how to proceed, and do not split the write unless they agree."),
                SmallerBatches(
                    "If they agree, send batches of up to {limit} rows, keeping the intent and the run.",
                ),
            ],
        ),

        Cause::ReadRowLimit => entry(
            "the read returns more rows than the limit",
            "",
            &[Revise("Narrow it with WHERE or LIMIT, or aggregate.")],
        ),
        Cause::TimeLimit => entry(
            "the statement ran out of time",
            "",
            &[Revise(
                "Make the statement do less work, or try later if it waited for a lock.",
            )],
        ),
        Cause::RevertTimeLimit => entry(
            "the undo takes too long to prepare in one call",
            "This undo is too big for the agent to prepare.\nSee it with: {$preview}\nStart it with: {$revert}",
            &[
                Stop("Do not ask for this undo again."),
                HAND_OVER,
                Run("{$preview}", "See what the undo would do."),
                Run(
                    "{$revert}",
                    "Prepare and approve it, then give the agent its id.",
                ),
            ],
        ),
        Cause::SizeLimit => entry(
            "the result is larger than the limit",
            "",
            &[Revise(
                "Select fewer rows or columns, or shorten long values with left().",
            )],
        ),
        Cause::Cancelled => entry(
            "the statement was cancelled",
            "",
            &[Revise("Send it again if it is still wanted.")],
        ),

        Cause::Held => entry(
            "the write is held for a person's approval",
            "Waiting for your approval: {headline}.\n{note}\n{url}",
            &[
                OPEN_HOLD,
                WAIT_FOR_APPROVAL,
                RESEND_ON_WIRE,
                HAND_OVER_IF_UNANSWERED,
            ],
        ),
        Cause::HeldNoPages => entry(
            "the write is held for a person's approval, and this engine serves no pages",
            "Waiting for your approval: {headline}.\n{note}\nReview it with: {$approve}",
            &[
                Run("{$approve}", "Check the rows and approve them."),
                WAIT_FOR_APPROVAL,
                RESEND_ON_WIRE,
                HAND_OVER_IF_UNANSWERED,
            ],
        ),
        Cause::NoPasskey => entry(
            "the write is held, and no passkey is enrolled to approve it",
            "Waiting for your approval: {headline}.\n{note}\nYou need a passkey first: {$add-passkey}\n{url}",
            &[
                ADD_PASSKEY,
                OPEN_HOLD,
                TELL_APPROVED,
                RESEND_ON_WIRE,
                HAND_OVER,
            ],
        ),
        Cause::WaitEnded => entry(
            "the wait ended and the write is still held",
            "Still waiting for your approval: {headline}.\n{url}\nTell the agent once you have approved.",
            &[
                OPEN_HOLD,
                TELL_APPROVED,
                RESEND_ON_WIRE,
                EndTurn("Say that the write is waiting and end your turn, without a second wait."),
            ],
        ),

        Cause::ApprovalExpired => entry(
            "the hold expired before it was applied",
            "A held write expired, and nothing was changed.\nIt was: {headline}.\nTell the agent whether to send it again.",
            &[Ask(
                "Ask the person whether to send it again as a new write, which gets a new hold.",
            )],
        ),

        Cause::ApprovalNotSigned => entry(
            "nobody has approved this hold yet",
            "A held write still needs your approval.\n{url}\nReview it with: {$approve}",
            &[HAND_OVER, OPEN_HOLD],
        ),
        Cause::ApprovalAlreadyUsed => entry(
            "this write has already been applied, once",
            "",
            &[
                Call(
                    "run_history",
                    &[("runId", Text("{run}"))],
                    "See the applied change.",
                ),
                Stop("The change is made; do not send it again."),
            ],
        ),
        Cause::ApprovalDifferentWrite => entry(
            "this is not the write that was held",
            "",
            &[Revise(
                "Repeat the held write exactly: same statement, parameters, intent and run.",
            )],
        ),
        Cause::ApprovalNotThisAgent => entry(
            "the approval was given to another agent",
            "",
            &[LIST_PENDING, OnWire("Use an approval of your own.")],
        ),
        Cause::ApprovalRowsChanged => entry(
            "the rows are no longer the ones that were approved",
            "The data changed after you looked at it, so the approved write was not applied. The agent can send it again for a new approval.",
            &[Revise(
                "Read the rows again and send a new write, without the approval id.",
            )],
        ),
        Cause::ApprovalBadSignature => entry(
            "the signature is not valid for this hold",
            "Your signature could not be verified. Please approve again.\n{url}\nReview it with: {$approve}",
            &[HAND_OVER, OPEN_HOLD],
        ),
        Cause::ApprovalPasskeyRevoked => entry(
            "the passkey that signed is not enrolled",
            UNKNOWN_PASSKEY,
            &[HAND_OVER, LIST_PASSKEYS, ADD_PASSKEY, OPEN_HOLD],
        ),
        Cause::ApprovalRejected => entry(
            "a person rejected this write",
            "",
            &[
                Stop("Do not send it again. The person's note: {note}"),
                Ask("Ask the person what they want instead."),
            ],
        ),

        Cause::RevertLineInvalid => entry(
            "a line is not in the plan, is given twice or is already applied",
            "",
            &[PENDING_LINES, Revise("Send only pending lines, each once.")],
        ),
        Cause::RevertPlanNotSigned => entry(
            "nobody has signed this undo yet",
            "An undo still needs your approval.\n{url}\nReview it with: {$approve}",
            &[SHOW_PLAN, HAND_OVER, OPEN_REVERT],
        ),
        Cause::RevertPlanFinished => entry(
            "this undo is already signed or finished",
            "",
            &[SHOW_PLAN, Stop("Do not apply it again.")],
        ),
        Cause::RevertNotThisAgent => entry(
            "the undo is another agent's",
            "",
            &[Stop("Only the agent that prepared an undo can apply it.")],
        ),
        Cause::RevertRowsChanged => entry(
            "rows changed after the undo was prepared",
            "The data changed after the undo was prepared, so nothing was restored. A new undo needs your approval.",
            &[
                Call(
                    "request_revert",
                    &[
                        ("{scope}Id", Text("{scopeId}")),
                        (
                            "intent",
                            Text("Undo again, as the rows changed after the last preview"),
                        ),
                    ],
                    "Prepare the undo again for the same scope.",
                ),
                HAND_OVER,
                REVERT_AGAIN,
            ],
        ),
        Cause::RevertBadSignature => entry(
            "the signature is not valid for this undo",
            "Your signature could not be verified. Please approve the undo again.\n{url}\nReview it with: {$approve}",
            &[HAND_OVER, OPEN_REVERT],
        ),
        Cause::RevertPasskeyRevoked => entry(
            "the passkey that signed is not enrolled",
            UNKNOWN_PASSKEY,
            &[HAND_OVER, LIST_PASSKEYS, ADD_PASSKEY, OPEN_REVERT],
        ),
        Cause::RevertRejected => entry(
            "a person rejected this undo",
            "",
            &[
                Stop("Do not ask for it again. The person's note: {note}"),
                Ask("Ask the person what they want instead."),
            ],
        ),

        Cause::RevertNotSigned => entry(
            "the undo was not signed within an hour",
            "An undo expired unsigned, and nothing was restored.\nTo start it again: {$revert}",
            &[ASK_TO_PREPARE_AGAIN, REVERT_AGAIN],
        ),
        Cause::RevertNotFinished => entry(
            "the undo was not finished within 24 hours of its signature",
            "A large undo ran out of time part of the way through.\nTo undo the rest: {$revert}",
            &[ASK_TO_PREPARE_AGAIN, REVERT_AGAIN],
        ),

        Cause::ReadsOnly => entry(
            "the scope left no row changed",
            "There is nothing to undo: that work left every row as it found it.",
            &[NOTHING_MORE],
        ),
        Cause::AllChangedByPeople => entry(
            "every row has been changed by someone else since",
            "There is nothing to undo: every row was changed again after the agent, and those later changes are kept.\nIn {rows} of them nobody touched the columns that the agent wrote. To restore just those: {$revert}",
            &[NOTHING_MORE],
        ),
        Cause::AlreadyReverted => entry(
            "the scope has already been undone",
            "That work has already been undone. You can have the undo itself undone, which brings the agent's values back.",
            &[
                Ask("Ask the person whether they want the earlier undo undone."),
                Call(
                    "request_revert",
                    &[
                        ("changeId", Text("{change}")),
                        ("intent", Text("Bring back what the earlier undo removed")),
                    ],
                    "If they do, prepare that undo.",
                ),
            ],
        ),

        Cause::PermissionDenied => entry(
            "the agent has no such access",
            "Agent {agent} tried to use something in the database that it was not given.\nTo allow it: {$grant}",
            &[
                Stop("Do not look for another way to this data."),
                Ask("Ask the person whether you may have this access."),
                Run(
                    "{$grant}",
                    "Give the agent the table, if you want it to have it.",
                ),
            ],
        ),
        Cause::ColumnHidden => entry(
            "the statement names a hidden column",
            "",
            &[Revise(
                "Leave the hidden column out, and do not try to work out its values.",
            )],
        ),
        Cause::Paused => entry(
            "the agent is paused",
            "Agent {agent} is paused.\nTo let it work again: {$resume}",
            &[
                Stop("A person paused you; do nothing more until they resume you."),
                Run("{$resume}", "Resume the agent."),
            ],
        ),

        Cause::RunNotFound => entry(
            "this agent has no such run",
            "",
            &[
                LIST_RUNS,
                OnWire("Set basalt.run to one of this agent's runs, or leave it unset."),
            ],
        ),
        Cause::ChangeNotFound => entry(
            "this agent has no such change",
            "",
            &[LIST_RUNS, OnWire("Take the id from `basalt log`.")],
        ),
        Cause::ApprovalNotFound => entry(
            "this agent has no such hold",
            "",
            &[
                LIST_PENDING,
                OnWire("Take the id from the hold's message or from `basalt pending`."),
            ],
        ),
        Cause::RevertNotFound => entry(
            "this agent has no such undo",
            "",
            &[Ask(
                "Ask the person for the id that `basalt revert` printed.",
            )],
        ),
        Cause::TaskNotFound => entry(
            "this agent has no run in that task",
            "Agent {agent} did no work in that task, and cannot undo another agent's.\nTo undo the task yourself: basalt revert --task {scopeId} --open",
            &[LIST_RUNS, Stop("Other agents' work is not yours to undo.")],
        ),
        Cause::LinkNotFound => entry(
            "this link is incomplete or has been replaced",
            "This link is incomplete, or a newer one has replaced it. Ask the agent for a new link.",
            &[Tell("Ask the agent for a new link.")],
        ),
        Cause::LinkReset => entry(
            "the agent replaced this link with one for its own work",
            "The agent replaced this link with one that covers its own work only. Ask it for that link.",
            &[Tell("Ask the agent for the new link.")],
        ),
        Cause::ResourceNotFound => entry(
            "this agent can see no such table",
            "",
            &[
                Call("describe", &[], "See which tables you can use."),
                OnWire("Name a table that the agent was given."),
            ],
        ),

        Cause::SqlError => entry(
            "Postgres rejected the statement",
            "",
            &[Revise(
                "Correct the statement as the message indicates and send it again.",
            )],
        ),
        Cause::NoRowsNow => entry(
            "the statement no longer matches any row",
            "",
            &[Revise(
                "Read the rows again before you decide on a new write.",
            )],
        ),
        Cause::ObjectNotFound => entry(
            "the statement names something that does not exist",
            "",
            &[
                Call("describe", &[], "Look up the right names."),
                Revise("Correct the name and send the statement again."),
            ],
        ),
        Cause::Deadlock => entry(
            "Postgres ended the statement to break a deadlock",
            "",
            &[Revise(
                "Nothing was changed; send the same statement again.",
            )],
        ),

        Cause::InvalidArgument => entry(
            "an argument is not valid",
            "",
            &[Revise("Correct what the message names and try again.")],
        ),
        Cause::StaleCursor => entry(
            "the rows changed between two pages",
            "",
            &[Revise("Start from the first page, with no cursor.")],
        ),
        Cause::ScopeFilter => entry(
            "the filter names a run or table outside this agent's work in the scope",
            "",
            &[Revise("Take those entries out of the filter."), LIST_RUNS],
        ),
        Cause::ScopeFilterCap => entry(
            "a filter has more than 20 entries",
            "",
            &[Revise(
                "Give 20 entries at most, or none; the person can narrow the undo on its page.",
            )],
        ),

        Cause::DatabaseUnreachable => entry(
            "the database cannot be reached",
            "Basalt cannot reach your database. Check that it is running.\nFor details: {$status}",
            &[
                Revise("Wait 10 seconds and try the same thing once more."),
                Ask("If it fails again, ask the person to check the database."),
                CHECK_STATUS,
            ],
        ),
        Cause::CredentialRejected => entry(
            "the agent's password was not accepted",
            "The password of agent {agent} was not accepted. Restart the engine.\nIf that does not help: {$rotate-password}",
            &[
                Stop("Trying again will not help; tell the person."),
                Run("{$rotate-password}", "Give the agent a new password."),
            ],
        ),
        Cause::GuardMissing => entry(
            "the guard is not installed in this database",
            "Basalt's guard is not in the database, so the agent cannot work.\nInstall it, with the tables that you gave before: {$init}",
            &[
                Stop("Nothing works until the guard is installed; tell the person."),
                Run("{$init}", "Install the guard."),
            ],
        ),
        Cause::GuardOutdated => entry(
            "the guard's version does not suit this build of basalt",
            "The guard in your database needs an upgrade before the agent can work.\nRun: {$upgrade}",
            &[
                Stop("Only status works until the guard is upgraded; tell the person."),
                UPGRADE,
            ],
        ),
        Cause::EngineUnreachable => entry(
            "the engine cannot be reached",
            "The Basalt engine is not running.\nStart it with: {$serve}",
            &[
                Stop("Only status works until the engine runs."),
                START_ENGINE,
                CHECK_STATUS,
            ],
        ),
        Cause::PagesOff => entry(
            "this engine serves no pages",
            "This engine has no approval pages, so there is no link.\nReview it with: {$approve}",
            &[
                Call(
                    "list_pending",
                    &[],
                    "Give the person the item's approveCommand.",
                ),
                OnWire("Have a person run `basalt pending` and `basalt approve`."),
                Run("{$approve}", "Check it and approve it."),
            ],
        ),
        Cause::SetupPending => entry(
            "the person has not run this agent's setup code yet",
            "Agent {agent} is waiting to be set up.\nOn your own computer, run: {$setup}",
            &[
                HAND_OVER,
                RUN_SETUP,
                Tell("Tell the agent once the setup has run."),
                Call(
                    "status",
                    &[],
                    "When the person says so, check that the setup took effect.",
                ),
            ],
        ),
        Cause::SetupExpired => entry(
            "the setup code was not used within 24 hours",
            "The setup code of agent {agent} has expired. Ask the agent for a new one.",
            &[HAND_OVER, NEW_SETUP_CODE],
        ),
        Cause::TooManyConnections => entry(
            "all of this agent's connections are in use",
            "",
            &[Revise(
                "Close the connections that you do not need, then try again.",
            )],
        ),
        Cause::OutcomeUnknown => entry(
            "the connection broke during the commit, so the write may have been applied",
            "The connection to the database broke while a write was committing.\nOnce it is back, the change is in `basalt log` as {change} if it was applied.",
            &[
                Call(
                    "run_history",
                    &[("runId", Text("{run}"))],
                    "Once the database is back, look for change {change}.",
                ),
                Stop("Do not send the write again until the ledger shows that it is missing."),
            ],
        ),

        Cause::Internal => entry(
            "Basalt failed unexpectedly",
            "Basalt ran into a fault of its own. Please report it, with the error id and the engine's log line for it.",
            &[Stop("Give the person the errorId, and do not keep trying.")],
        ),
    }
}

const HAND_OVER_IF_UNANSWERED: Step =
    EndTurn("If the wait ends with no approval, say that the write is waiting and end your turn.");
const UNKNOWN_PASSKEY: &str = "The passkey that you used is not enrolled, or was removed.\nEnrol one and approve again: {$add-passkey}\n{url}";
