// What the Node programs share.

import assert from "node:assert/strict";
import { once } from "node:events";

export const url = process.env.DATABASE_URL ?? "";
export const columns = ["id", "name", "tier", "tags", "balance"];
export const renamed = { name: "Zoë", tags: ["new", "a,b"], balance: "12.5" };
export const eventTotal = (5000 * 5001) / 2;
export const toPromote = Array.from({ length: 40 }, (_, index) => 11 + index);

/**
 * Hands over to the test, and returns when it has done its part.
 * @param {string} message
 */
export async function pause(message) {
  console.log(message);
  await once(process.stdin.ref().resume(), "data");
  process.stdin.pause().unref();
}

/**
 * The driver's own error, which an ORM may have wrapped.
 * @param {string} sqlState
 * @param {PromiseLike<unknown>} work
 * @returns {Promise<Error>}
 */
export async function failsWith(sqlState, work) {
  const thrown = await work.then(
    () => assert.fail(`expected ${sqlState}`),
    (error) => error,
  );
  const error = thrown.cause ?? thrown;
  assert.equal(error.code, sqlState, error.message);
  return error;
}

/**
 * Finds the hold in the message, the only part that these drivers show by default.
 * @param {Error} error
 */
export async function awaitApproval(error) {
  const [, hold] = /\/approvals\/([0-9a-f-]+)#s=/.exec(error.message) ?? [];
  await pause(`held as ${hold}`);
  return hold;
}
