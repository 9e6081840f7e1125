//! Every way that a call can fail: a code and, where the code has several cases, a reason.

use strum::{EnumIter, IntoEnumIterator};

use super::Code;

macro_rules! causes {
    ($($code:ident { $($cause:ident $(= $reason:literal)?),+ $(,)? })+) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, EnumIter)]
        pub enum Cause {
            $($($cause,)+)+
        }

        impl Cause {
            pub fn code(self) -> Code {
                match self {
                    $($(Self::$cause)|+ => Code::$code,)+
                }
            }

            pub fn reason(self) -> Option<&'static str> {
                match self {
                    $($(Self::$cause => None$(.or(Some($reason)))?,)+)+
                }
            }
        }
    };
}

causes! {
    IntentRequired { IntentRequired }
    StaleRead { StaleRead }
    StatementRefused {
        ParseError = "PARSE_ERROR",
        MultipleStatements = "MULTIPLE_STATEMENTS",
        WrongTool = "WRONG_TOOL",
        DdlNotAllowed = "DDL_NOT_ALLOWED",
        StatementNotAllowed = "STATEMENT_NOT_ALLOWED",
        SelectInto = "SELECT_INTO",
        LockingRead = "LOCKING_READ",
        MergeNotAllowed = "MERGE_NOT_ALLOWED",
        DataModifyingWith = "DATA_MODIFYING_WITH",
        FunctionNotAllowed = "FUNCTION_NOT_ALLOWED",
        NotRepeatable = "NOT_REPEATABLE",
        NoPrimaryKey = "NO_PRIMARY_KEY",
        NotAllowed = "NOT_ALLOWED",
        TableUnguarded = "NOT_ALLOWED",
    }
    RowLimitExceeded { RowLimitExceeded }
    QueryTimeout {
        ReadRowLimit = "ROW_LIMIT",
        TimeLimit = "TIME_LIMIT",
        RevertTimeLimit = "TIME_LIMIT",
        SizeLimit = "SIZE_LIMIT",
        Cancelled = "CANCELLED",
    }
    ApprovalRequired {
        Held = "HELD",
        HeldNoPages = "HELD_NO_PAGES",
        NoPasskey = "NO_PASSKEY",
        WaitEnded = "WAIT_ENDED",
    }
    ApprovalExpired { ApprovalExpired }
    ApprovalInvalid {
        ApprovalNotSigned = "NOT_SIGNED",
        ApprovalAlreadyUsed = "ALREADY_USED",
        ApprovalDifferentWrite = "DIFFERENT_WRITE",
        ApprovalNotThisAgent = "NOT_THIS_AGENT",
        ApprovalRowsChanged = "ROWS_CHANGED",
        ApprovalBadSignature = "BAD_SIGNATURE",
        ApprovalPasskeyRevoked = "PASSKEY_REVOKED",
        ApprovalRejected = "REJECTED",
    }
    RevertInvalid {
        RevertLineInvalid = "LINE_INVALID",
        RevertPlanNotSigned = "PLAN_NOT_SIGNED",
        RevertPlanFinished = "PLAN_FINISHED",
        RevertNotThisAgent = "NOT_THIS_AGENT",
        RevertRowsChanged = "ROWS_CHANGED",
        RevertBadSignature = "BAD_SIGNATURE",
        RevertPasskeyRevoked = "PASSKEY_REVOKED",
        RevertRejected = "REJECTED",
    }
    RevertExpired {
        RevertNotSigned = "NOT_SIGNED",
        RevertNotFinished = "NOT_FINISHED",
    }
    NothingToRevert {
        ReadsOnly = "READS_ONLY",
        AllChangedByPeople = "ALL_CHANGED_BY_PEOPLE",
        AlreadyReverted = "ALREADY_REVERTED",
    }
    PermissionDenied { PermissionDenied, ColumnHidden, Paused = "PAUSED" }
    NotFound {
        RunNotFound = "RUN",
        ChangeNotFound = "CHANGE",
        ApprovalNotFound = "APPROVAL",
        RevertNotFound = "REVERT",
        TaskNotFound = "TASK",
        LinkNotFound = "LINK",
        LinkReset = "LINK_RESET",
        ResourceNotFound,
    }
    SqlError {
        SqlError,
        NoRowsNow = "NO_ROWS_NOW",
        ObjectNotFound = "OBJECT_NOT_FOUND",
        Deadlock = "DEADLOCK",
    }
    InvalidArgument {
        InvalidArgument,
        StaleCursor = "STALE_CURSOR",
        ScopeFilter = "SCOPE_FILTER",
        ScopeFilterCap = "SCOPE_FILTER_CAP",
    }
    Unavailable {
        DatabaseUnreachable = "DATABASE_UNREACHABLE",
        CredentialRejected = "CREDENTIAL_REJECTED",
        GuardMissing = "GUARD_MISSING",
        GuardOutdated = "GUARD_OUTDATED",
        EngineUnreachable = "ENGINE_UNREACHABLE",
        PagesOff = "PAGES_OFF",
        SetupPending = "SETUP_PENDING",
        SetupExpired = "SETUP_EXPIRED",
        TooManyConnections = "TOO_MANY_CONNECTIONS",
        OutcomeUnknown = "OUTCOME_UNKNOWN",
    }
    Internal { Internal }
}

impl Cause {
    /// Where two causes share a code and reason, the first is the general one.
    pub fn find(code: Code, reason: Option<&str>) -> Option<Self> {
        Self::iter().find(|cause| cause.code() == code && cause.reason() == reason)
    }

    pub(super) fn sql_state(self) -> &'static str {
        match self {
            Self::TooManyConnections => "53300",
            Self::OutcomeUnknown => "08007",
            _ => self.code().sql_state(),
        }
    }
}
