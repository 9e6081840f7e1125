//! The guard records values that the agent may not read, and never gives them to it.

use serde_json::json;

use super::{Guarded, ROWS_CHANGED, apply, store};
use crate::harness::Sql;

const SCHEMA: &str = "
create table users (id int primary key, name text, password text default 'classified-default');
create table vault (id text primary key, user_id int references users on delete cascade, body text);
create table posts (id int primary key, user_id int references users on delete cascade, open bool, body text);
alter table posts enable row level security;
create policy open_posts on posts using (open);
insert into users values (1, 'Ann', 'classified-password');
insert into vault values ('classified-key', 1, 'classified-body');
insert into posts values (1, 1, false, 'classified-post'), (2, null, true, 'Hello');
";
const GRANTS: &str = "--write users,posts --hide users.password";
const DELETE: &str = "delete from users where id = 1";

#[test]
fn a_hold_signs_hidden_values_without_showing_them() {
    let mut guard = Guarded::new(SCHEMA, GRANTS);
    let effect = guard.effect(DELETE);
    assert!(!effect.contains("classified"), "{effect}");
    let id = store(&mut guard.agent, &effect).unwrap();
    let hold = guard.review(id);
    assert_eq!(hold["lines"][0]["before"], json!({"id": 1, "name": "Ann"}));
    assert_eq!(
        hold["tables"][1],
        json!({"table": "public.vault", "op": "DELETE", "rows": 1, "cascaded": true, "redacted": true})
    );
    assert_eq!(hold["lines"][2]["redacted"], true);

    guard.passkey.approve(&mut guard.agent, id);
    for (table, column) in [("users", "password"), ("vault", "body"), ("posts", "body")] {
        guard
            .admin
            .run(&format!("update {table} set {column} = reverse({column})"));
        assert_eq!(guard.refusal(&apply(id)), ROWS_CHANGED, "{table}");
        guard
            .admin
            .run(&format!("update {table} set {column} = reverse({column})"));
    }
    guard.agent.run(&apply(id));

    let role = guard.stack.role();
    let count = |what: &str| {
        format!(
            "select count(*) from basalt_guard.row_changes r where {what}::text like '%classified%'"
        )
    };
    assert_eq!(guard.admin.value(&count("before")), "3");
    assert_eq!(
        guard.admin.value(&count(&format!(
            "basalt_guard.show_row_change(r, '{role}')"
        ))),
        "0"
    );
}

#[test]
fn a_row_that_policies_hide_stays_hidden_when_its_origin_is_forged() {
    let mut guard = Guarded::new(SCHEMA, GRANTS);
    let effect = guard.effect(&format!("set local basalt.pending = 9; {DELETE}"));
    assert!(!effect.contains("classified"), "{effect}");
    assert!(guard.effect("delete from posts").contains("Hello"));

    guard
        .admin
        .run("create policy delete_any on posts for delete using (true)");
    let effect = guard.effect("delete from posts");
    assert!(
        effect.contains("Delete 2 rows") && !effect.contains("classified"),
        "{effect}"
    );
}

#[test]
fn plans_and_errors_carry_no_hidden_value() {
    let mut guard = Guarded::new(SCHEMA, GRANTS);
    guard
        .agent
        .run("update users set name = 'Bea' where id = 1");
    let mut heard = format!(
        "{:?}",
        guard
            .agent
            .fails(&format!("set local basalt.rows = -5; {DELETE}"))
    );
    guard.notices.take();
    guard.agent.run("set client_min_messages = debug5; set debug_print_plan = on; set debug_pretty_print = off; set plan_cache_mode = force_custom_plan");
    heard += &guard.agent.fails(DELETE).detail.to_string();
    let notices = guard.notices.take();
    assert!(notices.iter().any(|notice| notice.message() == "plan:"));
    for notice in notices {
        heard += &notice.detail().unwrap_or_default().replace('\n', " ");
    }
    // A plan prints a constant as the numbers of its bytes.
    let as_numbers = b"classified".map(|byte| byte.to_string()).join(" ");
    assert!(!heard.contains("classified") && !heard.contains(&as_numbers));
}
