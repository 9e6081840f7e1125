// Whatever an agent or a row says stays visible text, and a link works only whole.

import assert from "node:assert/strict";

import { assertFitsPhone, press, scenario, see, signIn, tableRows } from "./support.mjs";

const MARKUP = `<img src=x onerror="alert(1)"><script>alert(2)</script>`;
const INVISIBLE = "pay\u202Etxt.exe\u200B\u001B[2J\u{E0041}";
const SPELT_OUT = "payU+202Etxt.exeU+200BU+001B[2JU+E0041";

await scenario(async ({ page, agent, sql }) => {
  const long = "a".repeat(5000);
  await sql(`insert into odd values (1, '${long}old${long}no', '{"k": 7000000000000000123}', 12345678901234567.891)`);
  await sql("insert into odd select n, '', null, null from generate_series(2, 11) n");
  const { runId } = await agent.call("run_start", { intent: MARKUP });
  const hold = await agent.hold({
    sql: `update odd set "<b>note</b>" = case id when 1 then $1 when 2 then $2 when 3 then 'NULL' when 4 then null else $3 end -- ${MARKUP}`,
    params: [`${long}new${long}yes`, MARKUP, INVISIBLE],
    intent: `${MARKUP} ${INVISIBLE}`,
    runId,
  });

  async function assertOnlyText() {
    await see(page, MARKUP, SPELT_OUT);
    assert.equal(await page.locator("main img, main script, main b").count(), 0);
    assert.doesNotMatch((await page.locator("main").textContent()) ?? "", /[\u202E\u200B\u{E0041}]/u);
    await assertFitsPhone(page);
  }

  await page.goto(hold.url);
  await assertOnlyText();
  await press(page, "All columns");
  const [heading, folded, markup] = await tableRows(page, "public.odd");
  assert.equal(heading, "id | <b>note</b> | __proto__ | amount");
  assert.match(folded, /aolda.* → .*anewa.* \| \{"k":7000000000000000123\} \| 12345678901234567\.891$/);
  assert.ok(folded.length < 1000);
  await see(page, "More has changed");
  assert.equal(markup, `2 | empty → ${MARKUP} | NULL | NULL`);
  assert.equal(await page.locator("ins .absent").count(), 1, "only the real NULL looks like one");

  await signIn(page);
  await assertOnlyText();
  await page.goto(hold.url);
  await press(page, "Approve");
  await agent.call("write", hold.again);
  await page.goto("/#view=runs");
  await page.getByRole("link", { name: MARKUP }).click();
  await assertOnlyText();

  const held = await agent.hold({ sql: "delete from odd where id = 5", intent: "Tidy up" });
  const { items } = await agent.call("list_pending", { reissueLink: true });
  for (const broken of [held.url, held.url.split("#")[0], held.url.replace(/approvals\/.{4}/, "approvals/")]) {
    await page.goto("about:blank");
    await page.goto(broken);
    await see(page, "This link does not work");
  }
  await page.goto(held.url);
  await see(page, "This link does not work");
  await page.evaluate(`location.href = ${JSON.stringify(items[0].approvalUrl)}`);
  await see(page, "Tidy up");
});
