// Knex, which drops comments from writes and so depends on the connection's intent.

import assert from "node:assert/strict";
import knex from "knex";
import * as steps from "./steps.js";

const db = knex({ client: "pg", connection: steps.url, searchPath: ["public"], pool: { min: 0, max: 3 } });
assert.deepEqual(Object.keys(await db("customers").columnInfo()).sort(), steps.columns.toSorted());
const pages = await Promise.all([0, 1, 2, 3, 4].map((page) => db("events").orderBy("id").offset(page * 1000).limit(1000)));
assert.equal(pages.flat().reduce((total, row) => total + row.id, 0), steps.eventTotal);

await db.transaction(
  async (outer) => {
    await outer("customers").where({ id: 1 }).update(steps.renamed);
    const inner = await outer.transaction();
    await inner("customers").where({ id: 2 }).update({ name: "Wrong" });
    await inner.rollback();
  },
  { isolationLevel: "repeatable read" },
);

await steps.failsWith("BS007", db.schema.dropTable("events"));

await db("customers").where({ id: 3 }).first();
await steps.pause("read customer 3");
await steps.failsWith("BS004", db("customers").where({ id: 3 }).increment("balance"));

const orderId = await db.transaction(async (tx) => {
  const [{ id }] = await tx("orders").insert({ customer_id: 1 }).returning("id");
  await tx("order_lines").insert(["tea", "jam"].map((sku) => ({ order_id: id, sku })));
  await tx("cart_items").where({ id: 1 }).delete();
  return id;
});
console.log(`placed order ${orderId}`);

await db.transaction((tx) => Promise.all(steps.toPromote.map((id) => tx("customers").where({ id }).update({ tier: "gold" }))));

const impatient = db.transaction(async (tx) => {
  await tx.raw("set local basalt.wait = 0");
  await tx("cart_items").where({ id: 2 }).delete();
});
await db.raw("call basalt.apply(?)", [await steps.awaitApproval(await steps.failsWith("BS002", impatient))]);
await db.destroy();
