//! tokio-postgres, through its blocking wrapper. Unlike the other programs it has no `basalt run`
//! around it, so it takes the paths on which a hold first fails.

use postgres::fallible_iterator::FallibleIterator;
use postgres::{Client, Error};
use serde_json::json;

use super::Shop;
use crate::calls::{approval_id, approve};
use crate::harness::*;

fn check_out(client: &mut Client) -> (i32, Result<(), Error>) {
    let mut transaction = client.transaction().unwrap();
    let place = "insert into orders (customer_id) values ($1) returning id";
    let order: i32 = transaction.query_one(place, &[&1]).unwrap().get(0);
    let add = transaction
        .prepare("insert into order_lines (order_id, sku) values ($1, $2)")
        .unwrap();
    for sku in ["tea", "jam"] {
        transaction.execute(&add, &[&order, &sku]).unwrap();
    }
    let mut second_thoughts = transaction.savepoint("second_thoughts").unwrap();
    second_thoughts.execute(&add, &[&order, &"gin"]).unwrap();
    second_thoughts.rollback().unwrap();
    transaction
        .execute("delete from cart_items where id = $1", &[&1])
        .unwrap();
    (order, transaction.commit())
}

#[test]
fn tokio_postgres() {
    let shop = Shop::open();
    let (stack, mut admin) = (&shop.stack, shop.stack.admin());
    let mut mcp = stack.mcp();
    let run_id = mcp.start_run("Look after the shop");
    let url = format!(
        "{}?options=-c%20basalt.intent%3DShop%20-c%20basalt.run%3D{run_id}",
        stack.wire_url()
    );
    let mut client = connect(&url);

    let columns = client.prepare("select * from customers").unwrap();
    let types: Vec<_> = columns
        .columns()
        .iter()
        .map(|column| column.type_().name())
        .collect();
    assert_eq!(types, ["int4", "text", "tier", "_text", "numeric"]);
    assert_eq!(
        client
            .query_raw("select * from events where id > $1", [0])
            .unwrap()
            .count()
            .unwrap(),
        5000
    );
    let mut transaction = client.transaction().unwrap();
    let portal = transaction
        .bind("select name from customers order by id", &[])
        .unwrap();
    assert_eq!(
        [2, 2].map(|rows| transaction.query_portal(&portal, rows).unwrap().len()),
        [2, 2]
    );
    transaction.commit().unwrap();

    admin.run("update customers set name = name where id = 3");
    let tag = "update customers set tags = $1 where id = $2";
    assert_eq!(
        Failure::from(client.execute(tag, &[&vec!["x"], &3]).unwrap_err()).sql_state,
        "BS004"
    );
    assert_eq!(client.execute(tag, &[&vec!["new", "a,b"], &1]).unwrap(), 1);
    let newest = &mcp.call("run_history", json!({"runId": run_id}))["items"][0];
    assert_eq!(newest["params"], json!(["{new,\"a,b\"}", "1"]));

    let (order, committed) = check_out(&mut client);
    let id = approval_id(&Failure::from(committed.unwrap_err()).detail);
    approve(stack, &shop.key, &id);
    client.execute("call basalt.apply($1)", &[&id]).unwrap();
    assert_eq!(
        admin.rows("select order_id, sku from order_lines order by sku"),
        [format!("{order}|jam"), format!("{order}|tea")]
    );

    let empty = "delete from cart_items where id = $1 returning sku, id";
    let id = approval_id(&Failure::from(client.query_one(empty, &[&2]).unwrap_err()).detail);
    approve(stack, &shop.key, &id);
    let gone = connect(&url).query_one(empty, &[&2]).unwrap();
    assert_eq!((gone.get(0), gone.get(1)), ("jam", 2));
    shop.undo(&run_id);
}
