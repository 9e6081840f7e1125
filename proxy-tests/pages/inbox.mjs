// A person signs in, approves several holds with one touch, looks through runs and undoes one.

import assert from "node:assert/strict";

import { connectAgent, setting } from "../mcp/client.mjs";
import { assertFitsPhone, press, scenario, see, signIn, tableRows } from "./support.mjs";

await scenario(async ({ page, agent, sql }) => {
  // Headless Chromium has nowhere to show a notification, so the page's request for one is recorded.
  await page.addInitScript(`window.notices = []; window.Notification = class extends EventTarget {
    static permission = "granted";
    constructor(title, { body }) { super(); notices.push(title + ": " + body); }
  };`);
  await signIn(page);
  await see(page, "Nothing waits for you");

  const colleague = await connectAgent(setting("OTHER_AGENT"));
  const { runId } = await agent.call("run_start", { intent: "Clean up leads" });
  const first = await agent.hold({ sql: "delete from leads where id = 31", intent: "First duplicate", runId });
  const second = await colleague.hold({ sql: "delete from leads where id = 32", intent: "Second duplicate" });
  const third = await agent.hold({ sql: "delete from leads where id = 33", intent: "Not a duplicate", runId });
  await see(page, "First duplicate", "Second duplicate", "Not a duplicate");
  const notices = /** @type {string[]} */ (await page.evaluate("notices"));
  assert.equal(notices.length, 3);
  assert.ok(notices.includes(`${setting("AGENT")} needs your approval: Delete 1 row in public.leads`), notices.join());
  await assertFitsPhone(page);

  for (const intent of ["First duplicate", "Second duplicate"]) {
    await page.getByRole("listitem").filter({ hasText: intent }).getByRole("checkbox").check();
  }
  await press(page, "Review 2 writes together");
  await see(page, "Lead 31", "Lead 32");
  await press(page, "Approve");
  await see(page, "Approved, not yet applied");
  await agent.call("write", first.again);
  await colleague.call("write", second.again);
  await colleague.close();
  await agent.fails("write", { ...third.again, waitForApproval: 0 });
  assert.equal(await sql("select string_agg(id::text, ',') from leads where id between 31 and 33"), "33");
  await page.getByText("First duplicate").waitFor({ state: "detached" });

  await agent.call("query", { sql: "select * from leads where id = 7", runId });
  await agent.call("write", { sql: "update leads set status = 'WON' where id = 7", intent: "They signed", runId });
  await agent.fails("write", { sql: "drop table leads", intent: "Start over", runId });
  await page.goto(`/#view=runs&agent=${setting("AGENT")}`);
  await see(page.locator("figcaption"), "1 read", "2 writes", "2 holds", /\d refusals?/);
  await assertFitsPhone(page);
  await page.getByRole("link", { name: "Clean up leads" }).click();
  await see(
    page,
    "Read 1 row from public.leads",
    "They signed",
    "Refused",
    "drop table leads",
    "approved with “Work laptop”",
  );
  assert.match((await tableRows(page, /^Update/))[1], /^7 \|.* NEW → WON/);
  await assertFitsPhone(page);

  await page.getByRole("link", { name: "Row history" }).click();
  await page.getByLabel("Table").fill("leads");
  await page.getByLabel("Primary key").fill("32");
  await press(page, "Search");
  await see(page, "Second duplicate", setting("OTHER_AGENT"));
  assert.equal(await page.getByText("First duplicate").count(), 0);
  await press(page, "Undo change");
  await see(page, "Restore 1 row");
  await press(page, "Approve");
  await see(page, "Undone");
  assert.equal(await sql("select name from leads where id = 32"), "Lead 32");

  await page.goto(`/#view=run&agent=${setting("AGENT")}&run=${runId}`);
  await press(page, "Undo task");
  await see(page, "Restore 2 rows");
  await page.goBack();
  await press(page, "Undo run");
  await press(page, "Approve");
  await see(page, "Restored 2 rows");
  assert.equal(await sql("select string_agg(status, ',') from leads where id in (7, 31)"), "NEW,NEW");

  await page.goto("/");
  const token = await page.evaluate("localStorage.getItem('basalt.session')");
  await press(page, "Sign out");
  await see(page, "Sign in with passkey");
  const headers = { origin: setting("ORIGIN"), authorization: `Bearer ${token}` };
  assert.equal((await page.request.post("/api/inbox/session", { data: {}, headers })).status(), 401);
});
