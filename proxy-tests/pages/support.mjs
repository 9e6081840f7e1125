// What the browser scenarios share: Chromium with a virtual authenticator, the agent and the database.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";

import pg from "pg";
import { chromium } from "playwright-core";

import { connectAgent, setting } from "../mcp/client.mjs";

/** @typedef {import("playwright-core").Page} Page */

/** Only ends a scenario that would otherwise hang. */
const PATIENCE_MILLISECONDS = 40_000;

/**
 * Runs `steps` with an enrolled passkey, and fails on any script error or breach of the content policy.
 * @param {(world: Awaited<ReturnType<typeof createWorld>>) => Promise<void>} steps
 */
export async function scenario(steps) {
  const world = await createWorld();
  try {
    await enrol(world.page, "Work laptop");
    await steps(world);
    assert.deepEqual(world.faults, []);
  } catch (error) {
    console.error(world.faults.join("\n"), `\nThe page showed:\n${await world.page.locator("body").innerText()}`);
    throw error;
  } finally {
    await world.close();
  }
}

async function createWorld() {
  const browser = await chromium.launch({
    executablePath: setting("CHROMIUM"),
    chromiumSandbox: process.getuid?.() !== 0,
  });
  // The HTTPS scenario has a certificate of its own making.
  const context = await browser.newContext({ baseURL: setting("ORIGIN"), ignoreHTTPSErrors: true, locale: "en-GB" });
  context.setDefaultTimeout(PATIENCE_MILLISECONDS);
  const page = await context.newPage();
  /** @type {string[]} */
  const faults = [];
  page.on("pageerror", (error) => faults.push(error.stack ?? error.message));
  page.on("console", (message) => {
    if (message.type() === "error" && !message.text().startsWith("Failed to load resource"))
      faults.push(message.text());
  });

  const devtools = await context.newCDPSession(page);
  await devtools.send("WebAuthn.enable");
  const { authenticatorId } = await devtools.send("WebAuthn.addVirtualAuthenticator", {
    options: {
      protocol: "ctap2",
      transport: "internal",
      hasResidentKey: true,
      hasUserVerification: true,
      isUserVerified: true,
    },
  });
  const database = new pg.Client(setting("ADMIN_URL"));
  await database.connect();
  const agent = await connectAgent();

  return {
    page,
    faults,
    agent,
    /** @param {boolean} isUserVerified */
    setUserVerified: (isUserVerified) => devtools.send("WebAuthn.setUserVerified", { authenticatorId, isUserVerified }),
    /**
     * The first value of a statement that the application runs, as text.
     * @param {string} text
     */
    sql: async (text) => String((await database.query({ text, rowMode: "array" })).rows?.[0]?.[0]),
    close: () => Promise.all([browser.close(), database.end(), agent.close()]),
  };
}

/**
 * Starts a command, and gives the first link that it prints.
 * @param {string[]} words
 * @param {Record<string, string>} variables
 */
async function linkFromCommand(words, variables = {}) {
  const child = spawn(setting("BINARY"), words, { env: { ...process.env, ...variables } });
  const exit = once(child, "exit");
  /** @type {string} */
  const link = await new Promise((resolve, reject) => {
    let printed = "";
    for (const input of [child.stdout, child.stderr]) {
      createInterface({ input }).on("line", (line) => {
        printed += `${line}\n`;
        const found = line.match(/https?:\/\/\S+#s=\S+/);
        if (found) resolve(found[0]);
      });
    }
    child.on("close", () => reject(new Error(`basalt ${words.join(" ")} printed no link:\n${printed}`)));
  });
  return { link, succeeded: async () => assert.deepEqual(await exit, [0, null]) };
}

/**
 * @param {Page} page
 * @param {string} label
 */
async function enrol(page, label) {
  const words = ["init", "--agent", setting("AGENT"), "--add-passkey", "--yes"];
  const command = await linkFromCommand(words, { BASALT_ADMIN_DATABASE_URL: setting("ADMIN_URL") });
  await page.goto(command.link);
  await page.getByLabel("Name of this passkey").fill(label);
  await press(page, "Create passkey");
  await see(page, "Your passkey is ready");
  await command.succeeded();
}

/**
 * @param {Page} page
 * @param {string} name
 */
export function press(page, name) {
  console.log(`press ${name}`);
  return page.getByRole("button", { name, exact: true }).first().click();
}

/**
 * Waits until each text is visible.
 * @param {Page | import("playwright-core").Locator} within
 * @param {...(string | RegExp)} texts
 */
export async function see(within, ...texts) {
  console.log(`see ${texts.join(", ")}`);
  for (const text of texts) await within.getByText(text).filter({ visible: true }).first().waitFor();
}

/**
 * The cells of the first card of rows that contains `title`, a row to a string.
 * @param {Page} page
 * @param {string | RegExp} title
 */
export async function tableRows(page, title) {
  const card = page.locator(".rows", { has: page.locator("header", { hasText: title }) }).first();
  await card.waitFor();
  return card
    .locator("tr")
    .evaluateAll((rows) => rows.map((row) => [...row.children].map((cell) => cell.textContent).join(" | ")));
}

/** @param {Page} page */
export async function signIn(page) {
  await page.goto("/");
  await press(page, "Sign in with passkey");
  await see(page, "Waiting for you");
}

/** @param {Page} page */
export async function assertFitsPhone(page) {
  const size = page.viewportSize();
  await page.setViewportSize({ width: 360, height: 740 });
  assert.equal(await page.locator("html").evaluate((root) => root.scrollWidth), 360, "the page scrolls sideways");
  if (size) await page.setViewportSize(size);
}

/**
 * Starts a job under `basalt run` that waits for an allowance, then marks leads as old.
 * @param {number} afterId
 * @param {number} maxRows
 */
export function startBackfill(afterId, maxRows) {
  const program = `const { Client } = require("pg"); const client = new Client();
    client.connect().then(() => client.query("update leads set status = 'OLD' where id > ${afterId}")).then(() => client.end());`;
  const options = ["--agent", setting("AGENT"), "--intent", "Backfill", "--max-rows", String(maxRows)];
  return linkFromCommand(["run", ...options, "--", "node", "-e", program]);
}
