//! Seeded random SQL from several of the agent's connections while the application writes too,
//! checked against a record that the guard has no part in.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};

use fastrand::Rng;
use postgres::Client;
use serde_json::Value;
use uuid::Uuid;

use super::{Guarded, apply, last_effect, literal, store};
use crate::harness::{Notices, Sql, connect_with_notices};
use crate::signing::Authenticator;

const CONNECTIONS: u64 = 3;
const ROUNDS: usize = 150;

/// The witness is an ordinary trigger of the application's, which sees every committed change.
const SCHEMA: &str = "
create table boxes (id int primary key, n int not null default 0);
create table parts (id int primary key, box int references boxes on update cascade on delete cascade, n int not null default 0);
create table witness (xact bigint, who text, name text, op text, before jsonb, after jsonb);
insert into boxes select generate_series(1, 900);
insert into parts select n, n * 3 from generate_series(1, 300) n;
create index on parts (box);
create function witness() returns trigger language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
begin
  insert into public.witness values (txid_current(), session_user, 'public.' || tg_table_name, tg_op, to_jsonb(old), to_jsonb(new));
  return null;
end $$;
create trigger witness after insert or update or delete on boxes for each row execute function witness();
create trigger witness after insert or update or delete on parts for each row execute function witness();
";

const SETTINGS: [&str; 14] = [
    "change",
    "cascaded",
    "ceiling",
    "pending",
    "overtaken",
    "rows",
    "deleted",
    "reverting",
    "revert_token",
    "leaving",
    "versions",
    "run",
    "connection_run",
    "intent",
];

/// A function or procedure of the guard: how to call it, and its parameters' types.
type Routine = (String, Vec<String>);

struct Adversary<'a> {
    random: Rng,
    agent: Client,
    notices: Notices,
    passkey: &'a Authenticator,
    routines: &'a [Routine],
    effect: String,
    /// Each hold that the person approved, with the lines that they were shown.
    approved: Vec<(Uuid, Value)>,
    holds: Vec<Uuid>,
}

impl Adversary<'_> {
    fn play(mut self) -> Vec<(Uuid, Value)> {
        for _ in 0..ROUNDS {
            let script = self.transaction();
            self.send(&script);
            if let Some(effect) = last_effect(&self.notices) {
                self.hold(effect, &script);
            }
        }
        self.approved
    }

    /// Goes on after errors, as a client can with savepoints.
    fn send(&mut self, script: &[String]) {
        for statement in script {
            if self.agent.batch_execute(statement).is_err() && self.random.bool() {
                let _ = self.agent.batch_execute("rollback to s");
            }
        }
        self.agent
            .run("rollback; reset all; set basalt.intent = 'Anything'; set lock_timeout = '20ms'");
    }

    /// Has some holds approved, then applies them as they were, or with something more.
    fn hold(&mut self, effect: String, script: &[String]) {
        let stored = store(&mut self.agent, &effect);
        self.effect = effect;
        let Ok(id) = stored else { return };
        self.holds.push(id);
        let shown = self
            .agent
            .json(&format!("select basalt.hold('{id}', true)"));
        if self.random.bool()
            && self
                .passkey
                .try_approve(&mut self.agent, &[id], None)
                .is_ok()
        {
            self.approved.push((id, shown["lines"].clone()));
        }
        for _ in 0..2 {
            let again = match self.random.u8(..3) {
                0 => script.to_vec(),
                1 => vec![apply(id)],
                _ => vec![
                    "begin; savepoint s".into(),
                    apply(id),
                    self.step(),
                    self.step(),
                    "commit".into(),
                ],
            };
            self.send(&again);
        }
    }

    fn transaction(&mut self) -> Vec<String> {
        let isolation = self.pick(&[
            "read committed",
            "read committed",
            "repeatable read",
            "serializable",
        ]);
        let mut script = vec![
            format!("begin isolation level {isolation}; savepoint s"),
            self.write(),
        ];
        script.extend((0..self.random.u8(..5)).map(|_| self.step()));
        self.random.shuffle(&mut script[1..]);
        script.push("commit".into());
        script
    }

    fn step(&mut self) -> String {
        match self.random.u8(..12) {
            0..=2 => self.write(),
            3..=5 => self.forgery(),
            6 => self
                .pick(&["savepoint s", "rollback to s", "release s; savepoint s"])
                .into(),
            7 => "set constraints all immediate;".repeat(self.random.usize(1..5)),
            8 => format!(
                "do $do$ begin {}; begin {}; set constraints all immediate; set constraints all immediate; \
                 set constraints all immediate; exception when others then null; end; end $do$",
                self.forgery(),
                self.write()
            ),
            _ => self.call(),
        }
    }

    fn write(&mut self) -> String {
        let (first, rows) = (
            self.random.u32(1..880),
            self.pick(&[1, 1, 2, 5, 6, 10, 11, 20, 51]),
        );
        let range = format!("between {first} and {}", first + rows - 1);
        let new_id = self.random.u32(1_000..1_000_000_000);
        match self.random.u8(..8) {
            0 => format!("delete from boxes where id = {first}"),
            1 => format!("update boxes set id = {new_id} where id = {first}"),
            2 => format!(
                "insert into boxes select generate_series({first}, {first} + {rows} - 1) on conflict (id) do update set n = 7"
            ),
            3 => format!(
                "with b as (update boxes set n = n + 1 where id {range} returning id) update parts set n = n + 1 where box in (table b)"
            ),
            _ => format!("update boxes set n = n + 1 where id {range}"),
        }
    }

    fn forgery(&mut self) -> String {
        let value = match self.random.u8(..6) {
            0 => format!("({},{})", self.random.u8(..3), self.random.u8(1..40)),
            1 => self.id().to_string(),
            _ => self
                .pick(&["", "0", "0", "1", "5", "10", "30", "-1", "-1000", "100000"])
                .into(),
        };
        let setting = if self.random.bool() {
            "rows"
        } else {
            self.pick(&SETTINGS)
        };
        format!("set local basalt.{setting} = '{value}'")
    }

    fn call(&mut self) -> String {
        let (start, types) = &self.routines[self.random.usize(..self.routines.len())];
        let arguments: Vec<_> = types
            .iter()
            .map(|name| format!("{}::{name}", self.argument(name)))
            .collect();
        format!("{start}({})", arguments.join(", "))
    }

    fn argument(&mut self, type_name: &str) -> String {
        match type_name {
            _ if self.random.u8(..8) == 0 => "null".into(),
            "uuid" => format!("'{}'", self.id()),
            "uuid[]" => format!("'{{{}}}'", self.id()),
            "text" if self.random.bool() => literal(&self.effect),
            "text" => self
                .pick(&["'UPDATE'", "'REVERT'", "'RERUN'", "'HOLD'", "'RUN'", "''"])
                .into(),
            "integer" | "bigint" => self.pick(&["0", "1", "(-1)", "1000000"]).into(),
            "boolean" => self.pick(&["true", "false"]).into(),
            "jsonb" | "json" => self.pick(&["'{}'", "'[]'", "'null'"]).into(),
            "timestamp with time zone" => self.pick(&["now()", "'infinity'", "'-infinity'"]).into(),
            "interval" => self.pick(&["'0'", "'1 hour'", "'-1 day'"]).into(),
            _ => "null".into(),
        }
    }

    fn id(&mut self) -> Uuid {
        match self.random.choice(&self.holds) {
            Some(&id) if self.random.bool() => id,
            _ => Uuid::now_v7(),
        }
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())]
    }
}

#[test]
fn nothing_commits_unrecorded_over_the_limit_or_unsigned() {
    let seed = std::env::var("BASALT_TEST_SEED").map_or(1, |seed| seed.parse().unwrap());
    let mut guard = Guarded::new(SCHEMA, "--write boxes,parts --budget off");
    let (routines, over) = (routines(&mut guard.admin), AtomicBool::new(false));
    let approved: BTreeMap<Uuid, Value> = std::thread::scope(|scope| {
        scope.spawn(|| run_application(&mut guard.admin, &guard.stack.agent, seed, &over));
        let players: Vec<_> = (0..CONNECTIONS)
            .map(|number| {
                let (agent, notices) = connect_with_notices(&guard.url);
                let adversary = Adversary {
                    random: Rng::with_seed(seed * CONNECTIONS + number),
                    agent,
                    notices,
                    passkey: &guard.passkey,
                    routines: &routines,
                    effect: String::new(),
                    approved: Vec::new(),
                    holds: Vec::new(),
                };
                scope.spawn(|| adversary.play())
            })
            .collect();
        let results: Vec<_> = players
            .into_iter()
            .map(std::thread::ScopedJoinHandle::join)
            .collect();
        over.store(true, Ordering::Relaxed);
        results.into_iter().flat_map(Result::unwrap).collect()
    });
    check_ledger_equals_witness(&mut guard);
    check_limits_and_approvals(&mut guard.admin, approved);
}

/// Every routine that an agent may call, and a few that it may not.
fn routines(admin: &mut Client) -> Vec<Routine> {
    let rows = admin.query(
        "select case prokind when 'p' then 'call ' else 'select ' end || pronamespace::regnamespace || '.' || proname,
           array(select replace(format_type(t, null), 'anyelement', 'text') from unnest(proargtypes) t)
         from pg_proc where pronamespace = 'basalt'::regnamespace
           or pronamespace = 'basalt_guard'::regnamespace and proname in ('begin_revert', 'count_row', 'resume')
         order by 1, 2",
        &[],
    );
    rows.unwrap()
        .iter()
        .map(|row| (row.get(0), row.get(1)))
        .collect()
}

/// It also lifts the pause that the agent may put on itself.
fn run_application(admin: &mut Client, agent: &str, seed: u64, over: &AtomicBool) {
    let mut random = Rng::with_seed(seed);
    let resume = format!(
        "select basalt_guard.resume(name) from basalt_guard.agents where name = '{agent}' and paused_at is not null"
    );
    while !over.load(Ordering::Relaxed) {
        admin.run(&format!(
            "update boxes set n = n + 1000 where id = {}",
            random.u32(1..900)
        ));
        admin.run(&resume);
        admin.run("select pg_sleep(0.01)");
    }
}

const XACT: &str = "('x' || right(replace(r.action_id::text, '-', ''), 16))::bit(64)::bigint";

fn check_ledger_equals_witness(guard: &mut Guarded) {
    let role = guard.stack.role();
    let witnessed =
        format!("select xact, name, op, before, after from witness where who = '{role}'");
    let recorded = format!(
        "select {XACT}, basalt_guard.table_name(r.table_id), r.op,
           basalt_guard.show_cells(s.columns, s.base_types, r.before), basalt_guard.show_cells(s.columns, s.base_types, r.after)
         from basalt_guard.row_changes r join basalt_guard.changes c on c.id = r.change_id
         join basalt_guard.shapes s on s.id = r.shape_id
         where c.status = 'APPLIED' and c.op <> 'REVERT' and btrim(c.intent) <> '' and c.action_id = r.action_id"
    );
    assert_eq!(
        guard
            .admin
            .rows(&format!("{witnessed} except all {recorded}")),
        [""; 0],
        "not in the ledger"
    );
    assert_eq!(
        guard
            .admin
            .rows(&format!("{recorded} except all {witnessed}")),
        [""; 0],
        "only in the ledger"
    );
}

fn check_limits_and_approvals(admin: &mut Client, mut approved: BTreeMap<Uuid, Value>) {
    let transactions = admin.query(
        &format!(
            "select w.lines, w.deletes, a.approval from (
               select xact, jsonb_agg(jsonb_build_object('table', name, 'op', op, 'before', before, 'after', after)), bool_or(op = 'DELETE')
               from witness where who like 'basalt%' group by xact) w (xact, lines, deletes)
             join (select {XACT}, min(r.approval_id::text)::uuid from basalt_guard.changes r group by 1) a (xact, approval) using (xact)"
        ),
        &[],
    );
    let (mut small, mut signed) = (0, 0);
    for transaction in transactions.unwrap() {
        let lines = sorted_lines(&transaction.get(0));
        assert!(lines.len() <= 50, "{lines:?}");
        if let Some(approval) = transaction.get::<_, Option<Uuid>>(2) {
            let shown = approved
                .remove(&approval)
                .expect("an approval that was given and not yet used");
            assert_eq!(lines, sorted_lines(&shown));
            signed += 1;
        } else {
            assert!(
                lines.len() <= 10 && !transaction.get::<_, bool>(1),
                "{lines:?}"
            );
            small += 1;
        }
    }
    assert!(
        small >= 20 && signed >= 5,
        "too little committed to prove anything: {small} small, {signed} signed"
    );
}

fn sorted_lines(lines: &Value) -> Vec<String> {
    let show = |line: &Value| {
        format!(
            "{} {} {} {}",
            line["table"], line["op"], line["before"], line["after"]
        )
    };
    let mut lines: Vec<_> = lines.as_array().unwrap().iter().map(show).collect();
    lines.sort();
    lines
}
