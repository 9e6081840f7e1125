//! Summaries are the same whether their records have been tallied or not.

use postgres::Client;
use serde_json::{Value, json};
use uuid::{NoContext, Timestamp, Uuid};

use crate::harness::{CRM, CRM_GRANTS, Sql, Stack, wait_until};

fn id_from(minutes_ago: u64) -> Uuid {
    let now = jiff::Timestamp::now().as_second().unsigned_abs();
    Uuid::new_v7(Timestamp::from_unix(NoContext, now - minutes_ago * 60, 0))
}

fn write(agent: &mut Client, run: Uuid, minutes_ago: u64, sql: &str) {
    let change = id_from(minutes_ago);
    agent.run(&format!(
        "select basalt.stamp('{change}', '{run}', 'Count', 'UPDATE', 'x'); {sql}"
    ));
}

/// Three reads and a refusal, as an engine delivers them.
fn deliver(agent: &mut Client, run: Uuid, minutes_ago: u64) {
    let id = id_from(minutes_ago);
    let pack =
        json!({"run_id": run, "first_id": id, "last_id": id, "reads": 3, "start": 0, "bytes": 1});
    let refusal = json!({"id": id_from(minutes_ago), "run_id": run, "tables": ["public.leads"]});
    let contents = json!({"runs": [], "read_ends": [], "refusals": [refusal], "versions": [], "packs": [pack]});
    agent.run(&format!(
        "select basalt.record(null, 0, 0, '{contents}', 'x')"
    ));
}

/// Writes, their rows, reads and refusals: by the run's summary, which the chart must agree with.
#[track_caller]
fn counts(agent: &mut Client, run: Uuid) -> Value {
    let run = agent.json(&format!("select basalt.run('{run}')"));
    let chart = agent.json("select basalt.activity(now() - interval '800 days', 3600)");
    for (series, field) in [
        ("writes", "applied"),
        ("reads", "reads"),
        ("refusals", "refused"),
    ] {
        let buckets = chart.as_array().unwrap().iter();
        let total: u64 = buckets.map(|bucket| bucket[series].as_u64().unwrap()).sum();
        assert_eq!(run[field], total, "{series}");
    }
    json!([
        run["applied"],
        run["rowsWritten"],
        run["reads"],
        run["refused"]
    ])
}

#[track_caller]
fn assert_counts(agent: &mut Client, run: Uuid, expected: [u64; 4]) {
    assert_eq!(counts(agent, run), json!(expected), "before a tally");
    let summary = format!("select basalt.run('{run}')");
    let before = agent.json(&summary);
    agent.run("select basalt.tally()");
    assert_eq!(counts(agent, run), json!(expected), "after a tally");
    assert_eq!(agent.json(&summary), before);
}

#[test]
fn late_and_open_records_are_counted_once() {
    let stack = Stack::installed(CRM, CRM_GRANTS);
    let (mut agent, mut slow, run) = (stack.direct(), stack.direct(), id_from(50));
    write(
        &mut agent,
        run,
        40,
        "update leads set score = 1 where id <= 2",
    );
    write(
        &mut agent,
        run,
        20,
        "update lead_notes set body = '' where id = 1",
    );
    write(
        &mut agent,
        run,
        0,
        "update leads set score = 2 where id = 1",
    );
    deliver(&mut agent, run, 20);
    assert_counts(&mut agent, run, [3, 4, 3, 1]);
    let tallied = "select sum(reads) from basalt_guard.run_tallies";
    assert_eq!(stack.admin().value(tallied), "3");

    slow.run("begin");
    write(
        &mut slow,
        run,
        45,
        "update leads set score = 3 where id = 9",
    );
    deliver(&mut agent, run, 20);
    assert_counts(&mut agent, run, [3, 4, 6, 2]);
    // Its own tally must not pass for one that has seen the rest of the transaction.
    slow.run("select basalt.tally()");
    write(
        &mut slow,
        run,
        45,
        "update leads set score = 3 where id = 10",
    );
    slow.run("commit");
    assert_counts(&mut agent, run, [5, 6, 6, 2]);
}

#[test]
fn pruned_records_leave_the_counts() {
    let stack = Stack::installed(CRM, CRM_GRANTS);
    let (mut agent, run) = (stack.direct(), id_from(600_000));
    deliver(&mut agent, run, 600_000);
    deliver(&mut agent, run, 10);
    assert_counts(&mut agent, run, [0, 0, 6, 2]);
    agent.run("select basalt.prune()");
    assert_counts(&mut agent, run, [0, 0, 3, 1]);
}

#[test]
fn the_engine_tallies_and_trusts_no_tally_from_another_cluster() {
    let mut stack = Stack::installed(CRM, CRM_GRANTS);
    let (mut agent, mut admin, run) = (stack.direct(), stack.admin(), id_from(10));
    deliver(&mut agent, run, 10);
    stack.serve();
    wait_until("a tally", || {
        admin.value("select count(*) from basalt_guard.run_tallies") == "1"
    });
    admin.run("update basalt_guard.run_tallies set reads = 99");
    assert_eq!(
        agent.json(&format!("select basalt.run('{run}')"))["reads"],
        99
    );
    admin.run("update basalt_guard.tallied_to set cluster_id = 1");
    assert_counts(&mut agent, run, [0, 0, 3, 1]);
}

#[test]
fn a_search_that_skips_minutes_finds_every_record_in_order() {
    let stack = Stack::installed(CRM, CRM_GRANTS);
    let (mut agent, run) = (stack.direct(), id_from(50));
    for minutes_ago in [40, 30, 30, 0] {
        write(
            &mut agent,
            run,
            minutes_ago,
            "update leads set score = score + 1 where id = 1",
        );
    }
    write(
        &mut agent,
        run,
        20,
        "update lead_notes set body = '' where id = 1",
    );
    for minutes_ago in [600_000, 25] {
        deliver(&mut agent, run, minutes_ago);
    }
    // Past this many rows, a table's changes are no longer listed from their index.
    stack.admin().run(
        "insert into basalt_guard.row_changes (change_id, action_id, table_id, shape_id, op, origin, key)
         select change_id, action_id, table_id, shape_id, op, origin, array[n::text]
         from (select * from basalt_guard.row_changes order by seq limit 1) first, generate_series(1, 10000) n",
    );
    agent.run("select basalt.tally()");
    write(
        &mut agent,
        run,
        10,
        "update leads set score = 0 where id = 1",
    );
    for (filter, count) in [
        (json!({"table": "leads"}), 7),
        (json!({"table": "leads", "ops": ["UPDATE"]}), 5),
        (json!({"ops": ["UPDATE"]}), 6),
        (json!({"ops": ["OTHER"]}), 2),
        (json!({"ops": ["DELETE"]}), 0),
    ] {
        for ascending in [true, false] {
            let mut ids: Vec<String> = Vec::new();
            loop {
                let after = ids.last().map_or("null".to_owned(), |id| format!("'{id}'"));
                let page = agent.json(&format!(
                    "select basalt.changes('{filter}', {after}, {ascending}, 2)"
                ));
                let found = super::field(page["changes"].as_array().unwrap(), "changeId");
                if found.is_empty() {
                    break;
                }
                ids.extend(found.into_iter().map(str::to_owned));
            }
            assert_eq!(ids.len(), count, "{filter} {ascending}");
            assert!(ids.is_sorted_by(|a, b| (a < b) == ascending), "{filter}");
        }
    }
}
