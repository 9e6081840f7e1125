// postgres.js: everything prepared, and concurrent queries pipelined on one connection.

import assert from "node:assert/strict";
import postgres from "postgres";
import * as steps from "./steps.js";

const sql = postgres(steps.url, { max: 1, onnotice: () => undefined });
for (const [row] of await Promise.all(steps.toPromote.map((id) => sql`select * from customers where id = ${id}`))) {
  assert.deepEqual(Object.keys(row), steps.columns);
}

let total = 0;
for await (const rows of sql`select * from events`.cursor(500)) {
  for (const row of rows) total += row.id;
}
assert.equal(total, steps.eventTotal);

await sql.begin(async (sql) => {
  await sql`update customers set ${sql(steps.renamed)} where id = 1`;
  const undone = sql.savepoint(async (sql) => {
    await sql`update customers set name = 'Wrong' where id = 2`;
    await sql`select 1 / 0`;
  });
  await steps.failsWith("22012", undone);
});

await steps.failsWith("BS007", sql`drop table events`);

await sql`select * from customers where id = ${3}`;
await steps.pause("read customer 3");
await steps.failsWith("BS004", sql`update customers set balance = 1 where id = ${3}`);

const orderId = await sql.begin(async (sql) => {
  const [{ id }] = await sql`insert into orders (customer_id) values (${1}) returning id`;
  await sql`insert into order_lines ${sql(["tea", "jam"].map((sku) => ({ order_id: id, sku })))}`;
  await sql`delete from cart_items where id = ${1}`;
  return id;
});
console.log(`placed order ${orderId}`);

await sql.begin((sql) => Promise.all(steps.toPromote.map((id) => sql`update customers set tier = 'gold' where id = ${id}`)));

await sql`set basalt.wait = 0`;
const held = await steps.failsWith("BS002", sql`delete from cart_items where id = ${2}`);
await sql`call basalt.apply(${await steps.awaitApproval(held)})`;
await sql.end();
