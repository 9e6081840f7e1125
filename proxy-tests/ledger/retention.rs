use serde_json::json;

use super::{field, history};
use crate::harness::{CRM, CRM_GRANTS, Sql, Stack, text, wait_until};

/// Moves the write with this intent into the past, id and all.
fn age(stack: &Stack, intent: &str, by: &str) {
    stack.admin().run(&format!(
        "with aged as (select id, basalt_guard.first_id_at(at - interval '{by}') as older
                       from basalt_guard.changes where intent = '{intent}'),
              rows as (update basalt_guard.row_changes r set change_id = older from aged where r.change_id = aged.id)
         update basalt_guard.changes c set id = older, at = at - interval '{by}' from aged where c.id = aged.id"
    ));
}

#[test]
fn the_engine_prunes_values_after_30_days_and_records_after_a_year() {
    let mut stack = Stack::installed(CRM, CRM_GRANTS);
    let mut direct = stack.direct();
    for (id, age_of) in ["13 months", "31 days", "29 days"].into_iter().enumerate() {
        direct.run(&format!("set basalt.intent = '{age_of}'"));
        direct.run(&format!("update leads set score = 1 where id = {id} + 1"));
        age(&stack, age_of, age_of);
    }
    stack.cli("verify").ok();
    stack.serve();
    let mut admin = stack.admin();
    wait_until("pruning", || {
        admin.value("select count(*) from basalt_guard.row_changes") == "2"
    });

    let mut mcp = stack.mcp();
    let runs = mcp.call("list_runs", json!({}));
    let items = history(&mut mcp, text(&runs["items"][0]["runId"]));
    assert_eq!(field(&items, "intent"), ["31 days", "29 days"]);
    let [old, recent] = [0, 1].map(|index| &items[index]["rowChanges"][0]);
    assert_eq!(
        (&old["pruned"], &old["before"], &old["key"]),
        (&json!(true), &json!(null), &json!({"id": 2}))
    );
    assert_eq!(
        (&recent["pruned"], &recent["after"]["score"]),
        (&json!(false), &json!(1))
    );
    stack.cli("verify").ok();
}
