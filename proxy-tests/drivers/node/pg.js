// node-postgres: a pool, named statements, and a cursor that sends no Sync until it closes.

import assert from "node:assert/strict";
import pg from "pg";
import Cursor from "pg-cursor";
import * as steps from "./steps.js";

// No URL: it reads the PG* variables.
const pool = new pg.Pool({ max: 3, statement_timeout: 20_000 });
const byId = { name: "by_id", text: "select * from customers where id = $1" };
for (const { fields } of await Promise.all(steps.toPromote.map((id) => pool.query(byId, [id])))) {
  assert.deepEqual(fields.map((field) => field.name), steps.columns);
}

const db = await pool.connect();
const cursor = db.query(new Cursor("select * from events"));
let total = 0;
for (let rows = await cursor.read(500); rows.length > 0; rows = await cursor.read(500)) {
  for (const row of rows) total += row.id;
}
await cursor.close();
assert.equal(total, steps.eventTotal);

await db.query("begin");
await db.query("update customers set name = $1, tags = $2, balance = $3 where id = 1", Object.values(steps.renamed));
await db.query("savepoint second");
await db.query("update customers set name = 'Wrong' where id = 2");
await db.query("rollback to second");
await db.query("commit");

await steps.failsWith("BS007", db.query("drop table events"));

// The pool is one run, so a read on one connection protects a write on another.
await pool.query(byId, [3]);
await steps.pause("read customer 3");
await steps.failsWith("BS004", db.query("update customers set balance = 1 where id = $1", [3]));

await db.query("begin");
const [order] = (await db.query("insert into orders (customer_id) values ($1) returning id", [1])).rows;
await db.query("insert into order_lines (order_id, sku) select $1, unnest($2::text[])", [order.id, ["tea", "jam"]]);
await db.query("delete from cart_items where id = $1", [1]);
await db.query("commit");
console.log(`placed order ${order.id}`);

await db.query("begin");
for (const id of steps.toPromote) {
  await db.query({ name: "promote", text: "update customers set tier = 'gold' where id = $1" }, [id]);
}
await db.query("commit");

await db.query("set basalt.wait = 0");
const held = await steps.failsWith("BS002", db.query("delete from cart_items where id = $1", [2]));
await db.query("call basalt.apply($1)", [await steps.awaitApproval(held)]);
db.release();
await pool.end();
