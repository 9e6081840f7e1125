// Drizzle, whose relational queries nest JSON in lateral joins.

import assert from "node:assert/strict";
import { eq, relations, sql, TransactionRollbackError } from "drizzle-orm";
import { drizzle } from "drizzle-orm/node-postgres";
import { integer, numeric, pgEnum, pgTable, serial, text } from "drizzle-orm/pg-core";
import * as steps from "./steps.js";

const tier = pgEnum("tier", ["basic", "gold"]);
const customers = pgTable("customers", { id: integer().primaryKey(), name: text(), tier: tier(), tags: text().array(), balance: numeric() });
const orders = pgTable("orders", { id: serial().primaryKey(), customer_id: integer() });
const lines = pgTable("order_lines", { id: serial().primaryKey(), order_id: integer(), sku: text() });
const cart = pgTable("cart_items", { id: integer().primaryKey() });
const events = pgTable("events", { id: integer().primaryKey() });
const orderRelations = relations(orders, ({ many }) => ({ lines: many(lines) }));
const lineRelations = relations(lines, ({ one }) => ({ order: one(orders, { fields: [lines.order_id], references: [orders.id] }) }));
const db = drizzle(steps.url, { schema: { customers, orders, lines, orderRelations, lineRelations } });

const byId = db.select().from(customers).where(eq(customers.id, sql.placeholder("id"))).prepare("by_id");
for (const [row] of await Promise.all(steps.toPromote.map((id) => byId.execute({ id })))) {
  assert.deepEqual(Object.keys(row), steps.columns);
}
assert.equal((await db.select().from(events)).reduce((total, row) => total + row.id, 0), steps.eventTotal);

await db.transaction(
  async (outer) => {
    await outer.update(customers).set(steps.renamed).where(eq(customers.id, 1));
    const undone = outer.transaction(async (inner) => {
      await inner.update(customers).set({ name: "Wrong" }).where(eq(customers.id, 2));
      inner.rollback();
    });
    await assert.rejects(undone, TransactionRollbackError);
  },
  { isolationLevel: "serializable" },
);

await steps.failsWith("BS007", db.execute(sql`drop table events`));

await db.query.customers.findFirst({ where: eq(customers.id, 3) });
await steps.pause("read customer 3");
await steps.failsWith("BS004", db.update(customers).set({ balance: "1" }).where(eq(customers.id, 3)));

const orderId = await db.transaction(async (tx) => {
  const [{ id }] = await tx.insert(orders).values({ customer_id: 1 }).returning();
  await tx.insert(lines).values(["tea", "jam"].map((sku) => ({ order_id: id, sku })));
  await tx.delete(cart).where(eq(cart.id, 1));
  return id;
});
assert.equal((await db.query.orders.findFirst({ with: { lines: true } }))?.lines.length, 2);
console.log(`placed order ${orderId}`);

await db.transaction(async (tx) => {
  for (const id of steps.toPromote) await tx.update(customers).set({ tier: "gold" }).where(eq(customers.id, id));
});

const impatient = db.transaction(async (tx) => {
  await tx.execute(sql`set local basalt.wait = 0`);
  await tx.delete(cart).where(eq(cart.id, 2));
});
await db.execute(sql`call basalt.apply(${await steps.awaitApproval(await steps.failsWith("BS002", impatient))})`);
await db.$client.end();
