// A person reviews, narrows, approves and rejects undos.

import assert from "node:assert/strict";

import { setting } from "../mcp/client.mjs";
import { assertFitsPhone, press, scenario, see, startBackfill, tableRows } from "./support.mjs";

await scenario(async ({ page, agent, sql }) => {
  const statuses = () => sql("select string_agg(status, ',' order by id) from leads where id between 2 and 5");
  /** @param {object} narrowing */
  async function narrowBehindThePage(narrowing) {
    const [id, secret] = page.url().split("/reverts/")[1].split("#s=");
    const answer = await page.request.post("/api/requests/narrow", {
      data: { link: { id, secret }, narrowing },
      headers: { origin: setting("ORIGIN") },
    });
    assert.equal(answer.status(), 200);
  }
  const { runId } = await agent.call("run_start", { intent: "Mark leads as contacted" });
  await agent.call("write", {
    sql: "update leads set status = 'CONTACTED' where id between 2 and 5",
    intent: "They got the mail",
    runId,
  });
  await agent.call("write", { sql: "insert into notes values (9, 2, 'Mailed')", intent: "Note the mail", runId });
  await sql("update leads set status = 'WON' where id = 4");
  await sql("update leads set name = 'Renamed' where id = 5");

  const refused = await agent.call("request_revert", { runId, intent: "First thought" });
  await page.goto(refused.revertUrl);
  await press(page, "Reject");
  await page.getByLabel("Note for the agent").fill("Not yet");
  await press(page, "Reject");
  await see(page, "Rejected");
  const { status, note } = await agent.call("request_revert", { revertId: refused.revertId });
  assert.deepEqual([status, note], ["REJECTED", "Not yet"]);

  const { revertId, revertUrl } = await agent.call("request_revert", { runId, intent: "The mail never left" });
  await page.goto(revertUrl);
  await see(page, "Restore 3 rows and keep 2 unchanged", "The mail never left", "Mark leads as contacted");
  const kept = (await tableRows(page, /^Keep/)).join("\n");
  assert.match(kept, /^4 \| Someone changed it.*status/m);
  assert.match(kept, /^5 \| Someone changed it.*name/m);
  assert.match((await tableRows(page, /^Update/)).join("\n"), /^2 \|.* CONTACTED → NEW/m);
  await assertFitsPhone(page);

  await page.getByText("Choose what to undo").click();
  await page.getByLabel("public.notes", { exact: true }).click();
  await see(page, "Restore 2 rows and keep 3 unchanged", "You chose to keep it");
  await page.getByLabel("Restore only the agent's columns").click();
  await see(page, "Restore 3 rows and keep 2 unchanged");
  await page.getByLabel("public.leads, id 3").click();
  await see(page, "Restore 2 rows and keep 3 unchanged");
  const waiting = agent.call("request_revert", { revertId });
  await press(page, "Approve");
  await see(page, "Undone", "Restored 2 rows");
  assert.equal((await waiting).status, "APPLIED");
  assert.equal(await statuses(), "NEW,CONTACTED,WON,NEW");
  assert.equal(await sql("select name from leads where id = 5"), "Renamed");
  assert.equal(await sql("select count(*) from notes where id = 9"), "1");

  // Someone else who has the link widens the undo after the person has narrowed it.
  const swapped = await agent.call("write", {
    sql: "update leads set status = 'HOT' where id in (10, 11)",
    intent: "Warm leads",
  });
  const raced = await agent.call("request_revert", { changeId: swapped.changeId, intent: "Too soon" });
  await page.goto(raced.revertUrl);
  await page.getByText("Choose what to undo").click();
  await page.getByLabel("public.leads, id 11").click();
  await see(page, "Restore 1 row and keep 1 unchanged");
  await narrowBehindThePage({});
  await Promise.all([page.waitForResponse("**/api/requests/sign"), press(page, "Approve")]);
  assert.equal(await sql("select status from leads where id = 11"), "HOT");

  const job = await startBackfill(400, 2000);
  await page.goto(job.link);
  await press(page, "Approve");
  await job.succeeded();
  const [big] = (await agent.call("list_runs")).items;
  await page.goto((await agent.call("request_revert", { runId: big.runId, intent: "Wrong status" })).revertUrl);
  await see(page, "Restore 1,100 rows", "the first 200 rows");
  await press(page, "Show more rows");
  await see(page, "the first 400 rows");

  // Rows of a plan that was narrowed meanwhile are not added to those of the plan that Approve signs.
  await narrowBehindThePage({ keepTables: ["public.leads"] });
  await press(page, "Show more rows");
  await see(page, "Restore 0 rows and keep 1,100 unchanged");
  await narrowBehindThePage({});
  await page.reload();
  await see(page, "Restore 1,100 rows");
  await press(page, "Approve");
  await press(page, "Apply the rest now");
  await see(page, "Undone", "Restored 1,100 rows");
  assert.equal(await sql("select count(*) from leads where status = 'OLD'"), "0");
});
