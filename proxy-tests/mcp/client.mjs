// An agent on the official TypeScript SDK, connected to `basalt mcp`.

import assert from "node:assert/strict";

import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";

/** @typedef {import("@modelcontextprotocol/sdk/shared/protocol.js").RequestOptions} RequestOptions */

/**
 * What the Rust test that started this script has set up.
 * @param {string} name
 */
export function setting(name) {
  const value = process.env[`TEST_${name}`];
  assert.ok(value, `TEST_${name} is not set; run this script through cargo test`);
  return value;
}

export async function connectAgent(name = setting("AGENT")) {
  const client = new Client({ name: "proxy-tests", version: "1" });
  const env = { BASALT_HOME: process.env.BASALT_HOME ?? "" };
  await client.connect(new StdioClientTransport({ command: setting("BINARY"), args: ["mcp", "--agent", name], env }));

  /**
   * @param {boolean} shouldFail
   * @returns {(tool: string, args?: Record<string, unknown>, options?: RequestOptions) => Promise<any>}
   */
  const caller = (shouldFail) => async (tool, args, options) => {
    const result = await client.callTool({ name: tool, arguments: args }, undefined, options);
    const [{ text }] = /** @type {{text: string}[]} */ (result.content);
    assert.equal(result.isError, shouldFail, `${tool} answered ${text}`);
    return JSON.parse(text);
  };
  const fails = caller(true);

  return {
    client,
    call: caller(false),
    fails,
    close: () => client.close(),
    /**
     * Sends a write that must be held. Gives its link, and the arguments that apply it.
     * @param {Record<string, unknown>} write
     */
    async hold(write) {
      const { code, message, approval } = await fails("write", write);
      assert.equal(code, "APPROVAL_REQUIRED", message);
      return { url: approval.approvalUrl, again: { ...write, approvalId: approval.approvalId } };
    },
  };
}
