// The official SDK validates each message against the protocol's schema, so this also checks ours.

import assert from "node:assert/strict";

import { connectAgent } from "./client.mjs";

const { client, call, fails, hold, close } = await connectAgent();
/** @type {Error[]} */
const protocolErrors = [];
client.onerror = (error) => protocolErrors.push(error);

assert.equal(client.getServerVersion()?.name, "basalt");
assert.match(client.getInstructions() ?? "", /personMessage/);
assert.equal((await client.listTools()).tools.length, 12);
await client.ping();
assert.equal((await call("status")).ready, true);

const { runId } = await call("run_start", { intent: "Qualify leads" });
assert.equal((await call("describe", { resource: "public.leads" })).form, "RESOURCE");
const read = await call("query", { sql: "select id, status from leads where id = $1", params: ["1"], runId });
assert.deepEqual(read.rows, [{ id: 1, status: "NEW" }]);
const change = await call("write", {
  sql: "update leads set status = 'WON' where id = 1",
  intent: "They signed",
  runId,
});
assert.equal(change.rows, 1);
assert.equal((await call("run_history", { runId })).items[0].changeId, change.changeId);
assert.equal((await call("list_runs")).items[0].runId, runId);

assert.equal((await call("preview_revert", { runId })).rows, 1);
const { revertId, status } = await call("request_revert", { runId, intent: "Wrong lead" });
assert.equal(status, "PENDING");
await fails("revert_plan", { revertId: runId });
assert.equal((await fails("apply_revert_batch", { revertId, lines: [1] })).code, "REVERT_INVALID");

const { again } = await hold({ sql: "delete from leads where id = 50", intent: "Remove a duplicate", runId });
assert.equal((await call("list_pending")).items.length, 2);
const patience = new AbortController();
const onprogress = () => patience.abort(new Error("gave up at the first progress"));
await assert.rejects(call("request_revert", { revertId }, { onprogress, signal: patience.signal }), /gave up/);
assert.equal((await fails("write", { ...again, waitForApproval: 0 })).code.startsWith("APPROVAL_"), true);

await assert.rejects(client.callTool({ name: "drop_everything" }), /No such tool/);
assert.deepEqual(protocolErrors, []);
await close();
