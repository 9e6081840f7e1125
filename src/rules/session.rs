//! The statements that drivers use to run a session. Only the wire accepts them.

use pg_query::NodeEnum;
use pg_query::protobuf::a_const::Val;
use pg_query::protobuf::{
    CallStmt, DiscardMode, FuncCall, Node, TransactionStmt, TransactionStmtKind, VariableSetKind,
    VariableSetStmt,
};

use super::walk::names;
use super::{Argument, Assignment, Kind, quoted, settings};
use crate::problem::{Cause, Problem};

/// `None` if the statement is not one of them.
pub fn kind(statement: &NodeEnum) -> Result<Option<Kind>, Problem> {
    let unless_all = |name: &String| (!name.is_empty()).then(|| name.clone());
    Ok(Some(match statement {
        NodeEnum::TransactionStmt(statement) => transaction(statement)?,
        NodeEnum::VariableSetStmt(statement) => set(statement)?,
        NodeEnum::VariableShowStmt(_) => Kind::Show,
        NodeEnum::ConstraintsSetStmt(_) => Kind::SetConstraints,
        NodeEnum::FetchStmt(fetch) if fetch.ismove => Kind::Move {
            name: fetch.portalname.clone(),
        },
        NodeEnum::FetchStmt(fetch) => Kind::Fetch {
            name: fetch.portalname.clone(),
        },
        NodeEnum::ClosePortalStmt(close) => Kind::Close(unless_all(&close.portalname)),
        NodeEnum::DeallocateStmt(deallocate) => Kind::Deallocate(unless_all(&deallocate.name)),
        NodeEnum::DiscardStmt(discard) if discard.target() == DiscardMode::DiscardAll => {
            Kind::DiscardAll
        }
        NodeEnum::DiscardStmt(_) | NodeEnum::UnlistenStmt(_) => Kind::Harmless,
        NodeEnum::CallStmt(call) => check_apply(call).map(|()| Kind::Apply)?,
        _ => return Ok(None),
    }))
}

fn refuse(message: &str) -> Problem {
    Problem::new(Cause::StatementNotAllowed).saying(message)
}

fn transaction(statement: &TransactionStmt) -> Result<Kind, Problem> {
    let (name, chain) = (statement.savepoint_name.clone(), statement.chain);
    Ok(match statement.kind() {
        TransactionStmtKind::TransStmtBegin | TransactionStmtKind::TransStmtStart => Kind::Begin,
        TransactionStmtKind::TransStmtCommit => Kind::Commit { chain },
        TransactionStmtKind::TransStmtRollback => Kind::Rollback { chain },
        TransactionStmtKind::TransStmtSavepoint => Kind::Savepoint(name),
        TransactionStmtKind::TransStmtRelease => Kind::Release(name),
        TransactionStmtKind::TransStmtRollbackTo => Kind::RollbackTo(name),
        _ => return Err(refuse("agents cannot use two-phase commit")),
    })
}

fn set(statement: &VariableSetStmt) -> Result<Kind, Problem> {
    let name = statement.name.to_ascii_lowercase();
    let value = match statement.kind() {
        VariableSetKind::VarResetAll => return Ok(Kind::ResetAll),
        VariableSetKind::VarSetMulti
            if name == "transaction" || name == "session characteristics" =>
        {
            return Ok(Kind::SetTransaction);
        }
        VariableSetKind::VarSetDefault | VariableSetKind::VarReset => None,
        VariableSetKind::VarSetValue => Some(Argument::Text(flatten(&name, &statement.args)?)),
        VariableSetKind::VarSetCurrent => return Err(refuse("agents cannot use SET FROM CURRENT")),
        _ => return Err(refuse(&format!("agents cannot use SET {}", statement.name))),
    };
    assignment(name, value, statement.is_local).map(Kind::Set)
}

/// The values of `SET name = a, b` as the one string that Postgres makes of them.
fn flatten(name: &str, values: &[Node]) -> Result<String, Problem> {
    let parts = values.iter().map(|value| match argument(value) {
        Some(Some(Argument::Text(text))) if name == "search_path" => Ok(quoted(&text)),
        Some(Some(Argument::Text(text))) => Ok(text),
        _ => Err(refuse("SET takes no parameters; use set_config")),
    });
    Ok(parts.collect::<Result<Vec<_>, _>>()?.join(", "))
}

fn assignment(name: String, value: Option<Argument>, local: bool) -> Result<Assignment, Problem> {
    match &value {
        Some(Argument::Text(text)) => settings::check(&name, text).map(drop)?,
        _ => settings::check_name(&name)?,
    }
    Ok(Assignment { name, value, local })
}

pub fn set_config(call: &FuncCall) -> Result<Assignment, Problem> {
    if let [name, value, local] = &call.args[..]
        && let Some(Some(Argument::Text(name))) = text_argument(name)
        && let Some(value) = text_argument(value)
        && let Some(Some(Argument::Text(local))) = argument(local)
        && let Ok(local) = local.parse()
    {
        return assignment(name.to_ascii_lowercase(), value, local);
    }
    Err(Problem::new(Cause::FunctionNotAllowed).saying(
        "set_config takes a literal name, a literal or parameter as its value, and true or false",
    ))
}

fn check_apply(call: &CallStmt) -> Result<(), Problem> {
    let Some(call) = call
        .funccall
        .as_ref()
        .filter(|call| names(&call.funcname) == ["basalt", "apply"])
    else {
        return Err(refuse(
            "basalt.apply is the only procedure that agents can call",
        ));
    };
    match &call.args[..] {
        [id] if argument(id).is_some() => Ok(()),
        _ => Err(Problem::invalid(
            "basalt.apply takes the id of a held write, as a literal or a parameter",
        )),
    }
}

/// As `argument`, but only through casts that leave the text as it is: `'utf8x'::char(4)` does not.
#[expect(clippy::option_option, reason = "as `argument`")]
fn text_argument(node: &Node) -> Option<Option<Argument>> {
    match node.node.as_ref()? {
        NodeEnum::TypeCast(cast) => {
            let to = cast
                .type_name
                .as_ref()
                .filter(|to| to.typmods.is_empty() && to.array_bounds.is_empty())?;
            matches!(
                names(&to.names)[..],
                ["text"] | ["pg_catalog", "text" | "varchar"]
            )
            .then(|| text_argument(cast.arg.as_ref()?))?
        }
        _ => argument(node),
    }
}

/// A literal or parameter, perhaps cast.
#[expect(clippy::option_option, reason = "the inner `None` is SQL's NULL")]
fn argument(node: &Node) -> Option<Option<Argument>> {
    let text = match node.node.as_ref()? {
        NodeEnum::TypeCast(cast) => return argument(cast.arg.as_ref()?),
        NodeEnum::ParamRef(parameter) => {
            let number = usize::try_from(parameter.number)
                .ok()
                .filter(|number| *number > 0)?;
            return Some(Some(Argument::Parameter(number)));
        }
        NodeEnum::AConst(constant) => match &constant.val {
            None => return Some(None),
            Some(Val::Ival(integer)) => integer.ival.to_string(),
            Some(Val::Fval(float)) => float.fval.clone(),
            Some(Val::Boolval(boolean)) => boolean.boolval.to_string(),
            Some(Val::Sval(string)) => string.sval.clone(),
            Some(Val::Bsval(_)) => return None,
        },
        _ => return None,
    };
    Some(Some(Argument::Text(text)))
}
