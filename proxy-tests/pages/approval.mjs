// A person approves, rejects and withdraws held writes.

import assert from "node:assert/strict";

import { assertFitsPhone, press, scenario, see, startBackfill, tableRows } from "./support.mjs";

await scenario(async ({ page, agent, sql, setUserVerified }) => {
  const removal = await agent.hold({
    sql: "delete from leads where id = $1",
    params: [1],
    intent: "Remove a duplicate",
  });
  await page.goto(removal.url);
  await see(page, "Delete 1 row in public.leads", "Remove a duplicate", "delete from leads where id = $1");
  assert.deepEqual(await tableRows(page, "public.leads"), [
    "id | name | status | big | updated_at",
    "1 | Lead 1 | NEW | 9007199254740995 | NULL",
  ]);
  assert.deepEqual(await tableRows(page, "public.notes"), ["id | lead_id | body", "1 | 1 | Called twice"]);
  await see(page, "public.salaries", "The agent may not read these rows");
  assert.doesNotMatch(await page.content(), /81234/);
  await assertFitsPhone(page);

  await setUserVerified(false);
  await press(page, "Approve");
  await see(page, "Nothing was signed");
  await setUserVerified(true);
  const waiting = agent.call("write", removal.again);
  await press(page, "Approve");
  assert.equal((await waiting).rows, 3);
  await see(page, "Approved and applied", "Work laptop");
  assert.equal(await sql("select count(*) from leads where id = 1"), "0");

  const update = await agent.hold({
    sql: "update leads set status = 'LOST' where id between 2 and 13",
    intent: "Close old leads",
  });
  await page.goto(update.url);
  const [heading, first] = await tableRows(page, "public.leads");
  assert.equal(heading, "id | name | status | updated_at");
  assert.match(first, /^2 \| Lead 2 \| NEW → LOST \| NULL → .*\*$/);
  await see(page, "is not signed");
  await press(page, "All columns");
  await see(page, "9007199254740995");
  await press(page, "Reject");
  await page.getByLabel("Note for the agent").fill("Keep them until March");
  await press(page, "Reject");
  await see(page, "Rejected", "Keep them until March");
  const rejection = await agent.fails("write", update.again);
  assert.equal(rejection.reason, "REJECTED");
  assert.match(JSON.stringify(rejection), /Keep them until March/);

  const regretted = await agent.hold({ sql: "delete from leads where id = 20", intent: "Remove a test lead" });
  await page.goto(regretted.url);
  await page.getByRole("button", { name: "Approve" }).focus();
  await page.keyboard.press("Enter");
  await press(page, "Withdraw approval");
  await see(page, "Rejected");
  assert.equal((await agent.fails("write", regretted.again)).reason, "REJECTED");

  const outdated = await agent.hold({ sql: "delete from leads where id = 22", intent: "Remove a test lead" });
  await page.goto(outdated.url);
  await press(page, "Approve");
  await see(page, "Withdraw approval");
  await sql("update leads set name = 'A real customer' where id = 22");
  assert.equal((await agent.fails("write", outdated.again)).reason, "ROWS_CHANGED");
  await see(page, "Not applied");

  // The signature cannot reach the engine, so the person carries it to the agent.
  const carried = await agent.hold({ sql: "delete from leads where id = 21", intent: "Remove a test lead" });
  await page.goto(carried.url);
  await page.route("**/api/requests/sign", (route) => route.abort());
  await press(page, "Approve");
  const approval = await page.getByText(/^basalt-approval\.1\./).textContent();
  await page.unrouteAll();
  assert.equal((await agent.call("write", { ...carried.again, approval })).status, "APPLIED");
  await see(page, "Approved and applied");

  const job = await startBackfill(30, 3000);
  await page.goto(job.link);
  await see(page, "up to 3,000 rows", "Backfill", "public.leads");
  await press(page, "Approve");
  await job.succeeded();
  await see(page, "The job is over", "1,470 rows");
  assert.equal(await sql("select count(*) from leads where status = 'OLD'"), "1470");
});
