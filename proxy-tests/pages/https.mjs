// The pages behind an HTTPS proxy, as for approving from a phone.

import assert from "node:assert/strict";
import { once } from "node:events";
import { request as forward } from "node:http";
import { createServer } from "node:https";

import { setting } from "../mcp/client.mjs";
import { press, scenario, see, signIn } from "./support.mjs";

const proxy = createServer({ cert: setting("CERTIFICATE"), key: setting("KEY") }, (request, response) => {
  const { method, url: path, headers } = request;
  const upstream = forward({ host: "127.0.0.1", port: setting("PAGES_PORT"), method, path, headers }, (answer) => {
    answer.pipe(response.writeHead(answer.statusCode ?? 502, answer.headers));
  });
  upstream.on("error", () => response.destroy());
  response.on("close", () => upstream.destroy());
  request.pipe(upstream);
});
await once(proxy.listen(Number(new URL(setting("ORIGIN")).port), "127.0.0.1"), "listening");

await scenario(async ({ page, agent }) => {
  const hold = await agent.hold({ sql: "delete from leads where id = 40", intent: "Remove a duplicate" });
  assert.ok(hold.url.startsWith(`${setting("ORIGIN")}/approvals/`), hold.url);
  await page.setViewportSize({ width: 390, height: 800 });
  await signIn(page);
  await page.getByRole("link", { name: "Delete 1 row" }).click();
  await press(page, "Approve");
  assert.equal((await agent.call("write", hold.again)).status, "APPLIED");
  await see(page, "Approved and applied");
  await page.goto("/metrics");
  await see(page, "There is no such page");
}).finally(() => proxy.close().closeAllConnections());
