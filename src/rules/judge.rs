//! The verdict on one statement.

use std::fmt::{self, Write as _};

use pg_query::NodeEnum;
use pg_query::protobuf::{DeclareCursorStmt, SelectStmt};

use super::rewrite::Rewrite;
use super::verdict::Basis;
use super::walk::{QueryId, Walk};
use super::{
    Catalog, Kind, Mode, Op, Piece, Refused, Script, SearchPath, Verdict, Write, rewrite, session,
};
use crate::problem::{Cause, Fact, Problem};

/// The stack that [`judge`] needs for the deepest tree that the parser hands over, which is under
/// 10,000 messages deep. Only the pages that a statement reaches take memory.
pub const PARSER_STACK_BYTES: usize = 128 << 20;

/// `CURSOR_OPT_HOLD` in Postgres's parsenodes.h.
const CURSOR_WITH_HOLD: i32 = 0x20;

/// The parse nodes of statements that change the schema start with one of these.
const DDL_PREFIXES: &[&str] = &[
    "Alter",
    "Comment",
    "CompositeType",
    "Create",
    "Define",
    "Drop",
    "Grant",
    "ImportForeign",
    "Index",
    "Reassign",
    "Rename",
    "Rule",
    "SecLabel",
    "Truncate",
    "View",
];

/// Judges one statement of a [`Script`]. Call it on a stack of [`PARSER_STACK_BYTES`].
pub fn judge(
    sql: &str,
    mode: Mode,
    catalog: &Catalog,
    path: &SearchPath,
) -> Result<Verdict, Box<Refused>> {
    let script = Script::split(sql)?;
    let mut pieces = script.pieces();
    let empty = || Problem::new(Cause::ParseError).saying("the statement is empty");
    let piece = pieces.next().ok_or_else(empty)?;
    let tree = super::size::parse(&piece)?;
    let statement = tree
        .protobuf
        .stmts
        .first()
        .and_then(|raw| raw.stmt.as_ref()?.node.as_ref())
        .ok_or_else(empty)?;
    let verdict = decide(statement, &piece, Walk::new(catalog, path, mode)).map_err(|problem| {
        Box::new(Refused {
            problem,
            op: op_of(statement),
            intent: None,
        })
    })?;
    if tree.protobuf.stmts.len() > 1 || pieces.next().is_some() {
        return Err(Problem::new(Cause::MultipleStatements).into());
    }
    Ok(verdict)
}

fn op_of(statement: &NodeEnum) -> Op {
    match statement {
        NodeEnum::SelectStmt(_) | NodeEnum::DeclareCursorStmt(_) => Op::Select,
        NodeEnum::InsertStmt(_) => Op::Insert,
        NodeEnum::UpdateStmt(_) => Op::Update,
        NodeEnum::DeleteStmt(_) => Op::Delete,
        _ => Op::Other,
    }
}

fn decide<'a>(
    statement: &'a NodeEnum,
    piece: &Piece,
    mut walk: Walk<'a>,
) -> Result<Verdict, Problem> {
    let (kind, result) = classify(statement, &mut walk)?;
    check_tool(&kind, walk.mode)?;
    if let Kind::Write(write) = &kind {
        check_target(write)?;
    }
    let tracked_result = result.filter(|_| walk.mode != Mode::ReadOnly);
    let Rewrite {
        edits,
        tracked,
        spells_out_table,
    } = rewrite::plan(
        &walk,
        piece,
        tracked_result,
        matches!(kind, Kind::Declare { .. }),
    )?;

    let reads_every_literal = match &kind {
        Kind::Read { settings, .. } => !settings.is_empty(),
        Kind::Write(_) | Kind::Declare { .. } | Kind::Fetch { .. } | Kind::Move { .. } => false,
        _ => true,
    };
    let read_tokens: Vec<_> = if reads_every_literal {
        (0..piece.tokens.len())
            .filter(|index| piece.tokens[*index].placeholder().is_some())
            .collect()
    } else {
        walk.ordinals
            .iter()
            .filter_map(|location| piece.literal_from(*location))
            .collect()
    };
    let basis = Basis {
        generation: walk.catalog.generation,
        search_path: walk.used_search_path.then(|| walk.path.clone()),
        literals: read_tokens
            .into_iter()
            .map(|index| (index, piece.token_text(index).into()))
            .collect(),
        needs_fresh_catalog: walk.met_unknown_name || spells_out_table,
    };
    let table_names = walk
        .tables
        .iter()
        .map(|table| table.display_name())
        .collect();
    Ok(Verdict {
        kind,
        tables: walk.tables,
        table_names,
        tracked,
        edits,
        basis,
    })
}

/// The statement's kind, and the query whose rows the client will see.
fn classify<'a>(
    statement: &'a NodeEnum,
    walk: &mut Walk<'a>,
) -> Result<(Kind, Option<QueryId>), Problem> {
    let on_wire = walk.mode == Mode::Wire;
    let kind = match statement {
        NodeEnum::SelectStmt(select) => return read(select, walk),
        NodeEnum::DeclareCursorStmt(declare) if on_wire => return cursor(declare, walk),
        NodeEnum::InsertStmt(insert) => Kind::Write(walk.insert(insert)?),
        NodeEnum::UpdateStmt(update) => Kind::Write(walk.update(update)?),
        NodeEnum::DeleteStmt(delete) => Kind::Write(walk.delete(delete)?),
        NodeEnum::MergeStmt(_) => return Err(Problem::new(Cause::MergeNotAllowed)),
        other if on_wire => session::kind(other)?.ok_or_else(|| refuse_kind(other))?,
        other => return Err(refuse_kind(other)),
    };
    Ok((kind, None))
}

fn read<'a>(
    select: &'a SelectStmt,
    walk: &mut Walk<'a>,
) -> Result<(Kind, Option<QueryId>), Problem> {
    let settings = if walk.mode == Mode::Wire {
        walk.permit_set_config(select)?
    } else {
        Vec::new()
    };
    let query = walk.select(select)?;
    Ok((
        Kind::Read {
            locking: walk.locks_rows,
            settings,
        },
        Some(query),
    ))
}

fn cursor<'a>(
    declare: &'a DeclareCursorStmt,
    walk: &mut Walk<'a>,
) -> Result<(Kind, Option<QueryId>), Problem> {
    let query = walk.subquery(declare.query.as_deref())?;
    let hold = declare.options & CURSOR_WITH_HOLD != 0;
    Ok((
        Kind::Declare {
            name: declare.portalname.clone(),
            hold,
        },
        Some(query),
    ))
}

fn check_tool(kind: &Kind, mode: Mode) -> Result<(), Problem> {
    let (cause, message) = match (kind, mode) {
        (Kind::Write(write), Mode::Query | Mode::ReadOnly) => (
            Cause::WrongTool,
            format!("{} is a write, and this tool only reads", write.op.as_str()),
        ),
        (Kind::Read { .. }, Mode::Write) => (
            Cause::WrongTool,
            "SELECT is a read, and this tool only writes".to_owned(),
        ),
        (Kind::Read { locking: true, .. }, Mode::Query | Mode::ReadOnly) => {
            (Cause::LockingRead, "the SELECT locks rows".to_owned())
        }
        _ => return Ok(()),
    };
    Err(Problem::new(cause).saying(message))
}

fn check_target(write: &Write) -> Result<(), Problem> {
    let Some(table) = &write.table else {
        return Ok(());
    };
    let (name, op) = (table.display_name(), write.op.as_str());
    let problem = if !table.allows(op) {
        Problem::new(Cause::PermissionDenied)
            .saying(format!("this agent may not run {op} on {name}"))
            .with(Fact::Access, "write")
            .with_sql_state("42501")
    } else if table.is_table() && table.key.is_empty() {
        Problem::new(Cause::NoPrimaryKey).saying(format!(
            "{name} has no primary key, so its rows cannot be recorded"
        ))
    } else if !table.guarded {
        Problem::new(Cause::TableUnguarded)
            .saying(format!("the guard would not record a write to {name}"))
    } else {
        return Ok(());
    };
    Err(problem.with(Fact::Table, name))
}

fn refuse_kind(statement: &NodeEnum) -> Problem {
    let name = node_name(statement);
    let is_ddl = DDL_PREFIXES.iter().any(|prefix| name.starts_with(prefix));
    let cause = if is_ddl {
        Cause::DdlNotAllowed
    } else {
        Cause::StatementNotAllowed
    };
    let general = Problem::new(cause);
    let message = format!("{} ({name})", general.message());
    general.saying(message)
}

/// The variant's name, which starts its `Debug` form. Stops before the tree is printed.
pub(super) fn node_name(node: &NodeEnum) -> String {
    struct FirstWord(String);
    impl fmt::Write for FirstWord {
        fn write_str(&mut self, text: &str) -> fmt::Result {
            self.0.push_str(text);
            Err(fmt::Error)
        }
    }
    let mut word = FirstWord(String::new());
    let _stopped = write!(word, "{node:?}");
    word.0
}
