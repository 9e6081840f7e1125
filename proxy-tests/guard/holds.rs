//! A held write applies once, and only as it was shown.

use serde_json::json;

use super::{Guarded, HELD, ROWS_CHANGED, apply, cause, claimed, literal, store, touch};
use crate::harness::{CRM, CRM_GRANTS, Sql, wait_until};

const MARK: &str = "update leads set status = 'X' where id <= 12 and score = 0";

const SHOP: &str = "
create table orders (
    id int generated always as identity primary key,
    token uuid not null default gen_random_uuid(),
    total int not null default 0,
    doubled int generated always as (total * 2) stored,
    due timestamptz,
    created_at timestamp(0) not null default now(),
    updated_at timestamptz not null default now()
);
create table items (id serial primary key, order_id int not null references orders on delete cascade, price int not null);
create table cart (id int primary key);
create table audit (id serial primary key, what text);
create function touch() returns trigger language plpgsql as $$ begin new.updated_at := clock_timestamp(); return new; end $$;
create trigger touch before update on orders for each row execute function touch();
create function add_up() returns trigger language plpgsql as $$
begin update orders set total = total + new.price where id = new.order_id; return null; end $$;
create constraint trigger add_up after insert on items deferrable initially deferred for each row execute function add_up();
create function audit() returns trigger language plpgsql security definer as $$
begin insert into public.audit (what) values (tg_op); return null; end $$;
create trigger audit after insert or update or delete on orders for each row execute function audit();
insert into orders (created_at, updated_at) select '2020-01-01', '2020-01-01' from generate_series(1, 20);
insert into cart values (1), (2);
";
const SHOP_GRANTS: &str = "--write orders,items,cart --hide orders.token";

#[test]
fn a_hold_shows_its_rows_and_applies_once_after_approval() {
    let mut guard = Guarded::crm();
    let id = guard.hold("delete from leads where id = 1");
    let hold = guard.review(id);
    assert_eq!(
        hold["headline"],
        "Delete 1 row in public.leads + 2 cascaded rows (public.lead_notes 2)"
    );
    assert_eq!(
        hold["lines"][0]["before"],
        json!({"id": 1, "name": "Lead 1", "status": "NEW", "score": 0})
    );
    assert_eq!(hold["lines"][2]["key"], json!({"id": 2}));
    assert_eq!(guard.refusal(&apply(id)), "APPROVAL_INVALID/NOT_SIGNED");

    guard.passkey.approve(&mut guard.agent, id);
    guard.agent.run(&apply(id));
    assert_eq!(guard.refusal(&apply(id)), "APPROVAL_INVALID/ALREADY_USED");
    assert_eq!(
        guard.recorded(),
        [
            "public.leads|DELETE|STATEMENT|1",
            "public.lead_notes|DELETE|CASCADE|1",
            "public.lead_notes|DELETE|CASCADE|2"
        ]
    );
    assert_eq!(
        guard.admin.rows(&format!(
            "select status, intent from basalt_guard.changes where approval_id = '{id}' order by id"
        )),
        ["APPROVAL_PENDING|A test", "APPLIED|A test"]
    );
    assert_eq!(
        guard.refusal("call basalt.apply('nonsense')"),
        "NOT_FOUND/APPROVAL"
    );
}

#[test]
fn an_approval_is_spent_by_the_same_effect_without_a_claim() {
    let mut guard = Guarded::crm();
    let id = guard.approved(MARK);
    guard
        .agent
        .run(&format!("/* intent: Something else */ {MARK}"));
    assert_eq!(guard.review(id)["status"], "APPLIED");
    assert_eq!(
        guard
            .admin
            .rows("select distinct intent from basalt_guard.changes"),
        ["A test"]
    );
    guard.admin.run("update leads set status = 'NEW'");
    assert_eq!(guard.refusal(MARK), HELD);
}

#[test]
fn any_difference_from_the_signed_effect_commits_nothing() {
    let mut guard = Guarded::crm();
    let id = guard.approved(MARK);
    let extra = "update leads set score = 1 where id = 99";
    let fire = "set constraints all immediate;".repeat(3);
    for different in [
        "update leads set status = 'X', name = '' where id <= 12".to_owned(),
        "update leads set status = 'X' where id between 2 and 13".to_owned(),
        format!("{MARK}; {extra}"),
        format!("{MARK}; {fire} {extra}"),
        format!("set local basalt.rows = 20; {MARK}; {fire} set local basalt.rows = 0; {extra}"),
    ] {
        assert_eq!(
            guard.refusal(&claimed(id, &different)),
            ROWS_CHANGED,
            "{different}"
        );
    }
    guard.admin.run("update leads set score = 1 where id <= 3");
    assert_eq!(guard.refusal(&claimed(id, MARK)), ROWS_CHANGED);
    assert_eq!(guard.refusal(&apply(id)), ROWS_CHANGED);
    guard.admin.run("update leads set score = 1");
    assert_eq!(guard.refusal(&claimed(id, MARK)), "SQL_ERROR/NO_ROWS_NOW");

    let delete = guard.approved("delete from leads where id = 1");
    guard
        .admin
        .run("update lead_notes set body = 'Edited' where id = 2");
    assert_eq!(guard.refusal(&apply(delete)), ROWS_CHANGED);
    assert_eq!(guard.recorded(), [""; 0]);
}

#[test]
fn an_approval_that_expires_before_the_commit_is_refused() {
    let mut guard = Guarded::crm();
    let id = guard.approved(MARK);
    guard
        .admin
        .run("update basalt_guard.requests set expires_at = clock_timestamp() + '2 seconds'");
    guard.agent.run(&format!("begin; {}", claimed(id, MARK)));
    wait_until("the approval expires", || {
        guard
            .admin
            .value("select expires_at < clock_timestamp() from basalt_guard.requests")
            == "t"
    });
    assert_eq!(guard.refusal("commit"), "APPROVAL_EXPIRED");
}

#[test]
fn of_two_connections_that_spend_one_approval_one_applies() {
    let mut guard = Guarded::crm();
    let insert = "insert into leads (name) select 'New' from generate_series(1, 11)";
    for with_claim in [true, false] {
        let id = guard.approved(insert);
        let sql = if with_claim {
            claimed(id, insert)
        } else {
            insert.to_owned()
        };
        let mut second = guard.another_connection();
        guard.agent.run(&format!(
            "begin; {sql}; {}",
            "set constraints all immediate;".repeat(3)
        ));
        let loser = std::thread::spawn(move || cause(&second.fails(&sql)));
        wait_until("the second waits for the first", || {
            guard.admin.value("select count(*) from pg_locks where not granted and pid in (select pid from pg_stat_activity where datname = current_database())") == "1"
        });
        guard.agent.run("commit");
        assert_eq!(loser.join().unwrap(), "APPROVAL_INVALID/ALREADY_USED");
    }
    assert_eq!(guard.admin.value("select count(*) from leads"), "122");
}

#[test]
fn what_the_database_sets_is_marked_and_may_differ() {
    let mut guard = Guarded::new(SHOP, SHOP_GRANTS);
    guard.agent.run("set timezone = 'Asia/Tokyo'");
    let insert = "insert into orders (total) select 5 from generate_series(1, 11)";
    let id = guard.approved(insert);
    let hold = guard.review(id);
    assert_eq!(
        hold["lines"][0]["databaseColumns"],
        json!(["id", "doubled", "created_at", "updated_at"])
    );
    assert_eq!(hold["unguardedTables"], json!(["public.audit"]));
    let backdated =
        "insert into orders (total, updated_at) select 5, '2001-01-01' from generate_series(1, 11)";
    assert_eq!(guard.refusal(&claimed(id, backdated)), ROWS_CHANGED);
    guard.agent.run(&claimed(id, insert));

    let update = "update orders set total = 7 where id <= 12";
    let id = guard.approved(update);
    assert_eq!(
        guard.review(id)["lines"][0]["databaseColumns"],
        json!(["doubled", "updated_at"])
    );
    let with_now = "update orders set total = 7, created_at = now() where id <= 12";
    assert_eq!(guard.refusal(&claimed(id, with_now)), ROWS_CHANGED);
    guard.agent.run(&claimed(id, update));
    assert_eq!(
        guard
            .admin
            .value("select count(*), sum(doubled) from orders"),
        "31|278"
    );
}

#[test]
fn a_statement_that_differs_each_time_is_applied_by_its_rows() {
    let mut guard = Guarded::new(SHOP, SHOP_GRANTS);
    let postpone = "update orders set due = now() + interval '7 days' where id <= 12";
    let effect = guard.effect(postpone);
    assert!(!guard.repeats(&effect, postpone));
    assert!(guard.repeats(&effect, "call basalt.replay()"));

    let id = store(&mut guard.agent, &effect).unwrap();
    guard.passkey.approve(&mut guard.agent, id);
    guard.agent.run(&apply(id));
    let shown = guard.review(id)["lines"][0]["after"]["due"]
        .as_str()
        .unwrap()
        .to_owned();
    assert_eq!(
        guard.admin.value(&format!(
            "select count(*) from orders where due = '{shown}'"
        )),
        "12"
    );
}

#[test]
fn a_trigger_that_writes_a_new_value_each_time_needs_a_volatile_column() {
    let schema = format!(
        "{CRM} create function roll() returns trigger language plpgsql as
           $$ begin new.name := gen_random_uuid(); return new; end $$;
         create trigger roll before update on leads for each row execute function roll();"
    );
    let mut guard = Guarded::new(&schema, CRM_GRANTS);
    let effect = guard.effect(MARK);
    assert!(!guard.repeats(&effect, MARK));
    assert!(!guard.repeats(&effect, "call basalt.replay()"));

    guard.stack.init("--volatile leads.name");
    let id = guard.approved(MARK);
    assert_eq!(
        guard.review(id)["lines"][0]["databaseColumns"],
        json!(["name"])
    );
    guard.agent.run(&claimed(id, MARK));
}

#[test]
fn a_transaction_applies_with_the_ids_that_it_saw_and_its_deferred_triggers() {
    let mut guard = Guarded::new(SHOP, SHOP_GRANTS);
    for early in ["select 1", "set constraints all immediate"] {
        guard.agent.run("begin");
        let order = guard
            .agent
            .value("insert into orders default values returning id");
        guard
            .agent
            .run("delete from cart where id = (select min(id) from cart)");
        guard.agent.run(&format!(
            "insert into items (order_id, price) values ({order}, 3), ({order}, 4)"
        ));
        // Django checks its constraints like this, any number of times.
        for _ in 0..3 {
            guard.agent.run(early);
        }
        guard.agent.run(&format!(
            "update orders set due = '2030-01-01' where id = {order}"
        ));
        let id = guard.approved("commit");
        assert_eq!(guard.review(id)["rows"], 7);
        if early != "select 1" {
            // The triggers ran before the last statement then, and cannot now: that is another effect.
            assert_eq!(guard.refusal(&apply(id)), ROWS_CHANGED);
            continue;
        }
        guard.agent.run(&apply(id));
        assert_eq!(
            guard
                .admin
                .value(&format!("select total from orders where id = {order}")),
            "7"
        );
        assert_eq!(
            guard.admin.value(&format!(
                "select count(*) from items where order_id = {order}"
            )),
            "2"
        );
    }
}

#[test]
fn only_an_effect_that_the_gate_gave_this_agent_can_be_held() {
    let mut guard = Guarded::crm();
    let mut other = guard.stack.add_agent(CRM_GRANTS).direct();
    let effect = guard.effect(MARK);
    let stored = |effect: &str| {
        format!(
            "select basalt.store_hold({}, 'RERUN', 'key')",
            literal(effect)
        )
    };
    assert_eq!(
        guard.refusal(&stored(&effect.replace("Lead 1", "Lead 0"))),
        "INVALID_ARGUMENT"
    );
    assert_eq!(cause(&other.fails(&stored(&effect))), "INVALID_ARGUMENT");

    let (first, second) = (
        guard.agent.json(&stored(&effect)),
        guard.agent.json(&stored(&effect)),
    );
    assert_eq!(
        (&second["approvalId"], &second["again"]),
        (&first["approvalId"], &json!(true))
    );

    let id = guard.approved(&touch(12));
    let unknown = uuid::Uuid::now_v7();
    for call in ["claim", "hold", "abandon_hold"] {
        let [foreign, made_up] =
            [id, unknown].map(|id| other.fails(&format!("select basalt.{call}('{id}')")));
        assert_eq!(
            (cause(&foreign), foreign.message),
            ("NOT_FOUND/APPROVAL".into(), made_up.message)
        );
    }
    assert_eq!(
        cause(&other.fails(&format!("/* intent: Mine */ {}", touch(12)))),
        HELD
    );
}
