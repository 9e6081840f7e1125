import { Failure } from "./api.js";
import { element, fill, foreign, showPage } from "./dom.js";

/** @typedef {import("./dom.js").Child} Child */
/** @typedef {"good" | "bad" | "warn" | "info" | ""} Tone */

/**
 * @param {Tone} tone
 * @param {string} text
 */
export function badge(tone, text) {
  return element("span", { class: `badge ${tone}` }, text);
}

/**
 * @param {Tone} tone
 * @param {string} title
 * @param {...(Child | Child[])} details
 */
export function banner(tone, title, ...details) {
  const role = tone === "bad" ? "alert" : "status";
  return element("div", { class: `banner ${tone}`, role }, element("strong", {}, title), ...details);
}

/** @param {...(Child | Child[])} children */
export function paragraph(...children) {
  return element("p", {}, ...children);
}

/** @param {...(Child | Child[])} children */
export function aside(...children) {
  return element("p", { class: "muted small" }, ...children);
}

/**
 * The engine's messages are clauses in lower case.
 * @param {string} message
 */
export function sentence(message) {
  return element("p", { class: "sentence" }, foreign(message));
}

/** @param {([string, ...Child[]] | false)[]} entries */
export function facts(entries) {
  const pairs = entries.flatMap((entry) => {
    if (!entry) return [];
    const [term, ...description] = entry;
    return [element("dt", {}, term), element("dd", {}, description)];
  });
  return element("dl", { class: "facts card padded" }, pairs);
}

/**
 * A page that is one small card.
 * @param {string} title
 * @param {...Child} children
 */
export function showCard(title, ...children) {
  showPage(title, element("section", { class: "card solo stack" }, element("h1", {}, title), children));
}

/** @param {unknown} error */
export function failureDetails(error) {
  const steps = error instanceof Failure ? (error.body?.nextSteps ?? []) : [];
  const commands = steps.filter((step) => step.actor === "PERSON" && step.action === "RUN_COMMAND");
  const errorId = error instanceof Failure && error.body?.errorId;
  return [
    sentence(error instanceof Error ? error.message : String(error)),
    ...commands.flatMap((step) => [paragraph(foreign(step.text)), element("pre", {}, foreign(step.command ?? ""))]),
    errorId && aside(`Error id ${errorId}`),
  ];
}

/** @param {unknown} error */
export function failureBanner(error) {
  return banner("bad", "That did not work", failureDetails(error));
}

/**
 * Runs `work` with `control` disabled, and shows a failure in `slot`.
 * @param {{disabled: boolean}} control
 * @param {HTMLElement} slot
 * @param {() => Promise<unknown> | void} work
 */
export async function attempt(control, slot, work) {
  control.disabled = true;
  slot.hidden = true;
  try {
    await work();
  } catch (error) {
    fill(slot, failureBanner(error));
    slot.hidden = false;
  } finally {
    control.disabled = false;
  }
}

/** A place for `attempt` to show failures. */
export function failureSlot() {
  return element("div", { hidden: true });
}

/**
 * @param {string} label
 * @param {string} style
 * @param {HTMLElement} slot
 * @param {() => Promise<unknown> | void} work
 */
export function actionButton(label, style, slot, work) {
  const button = element("button", { type: "button", class: style }, label);
  button.addEventListener("click", () => attempt(button, slot, work));
  return button;
}

/**
 * A button that loads further pages of a list, and goes once there are none.
 * @param {string} label
 * @param {() => Promise<boolean>} loadPage Resolves to whether more remain.
 */
export function moreButton(label, loadPage) {
  const slot = failureSlot();
  const button = actionButton(label, "", slot, async () => {
    if (!(await loadPage())) container.remove();
  });
  const container = element("div", { class: "stack tight" }, slot, button);
  return container;
}

/**
 * @param {string} label
 * @param {HTMLElement} control
 */
export function field(label, control) {
  return element("label", { class: "field" }, label, control);
}

/** @param {import("./types.js").Statement} statement */
export function statementBlock({ statement, params }) {
  const lines = (params ?? []).map(
    (value, index) => `\n-- $${index + 1} = ${value === null ? "NULL" : JSON.stringify(value)}`,
  );
  return element(
    "pre",
    {},
    foreign(statement),
    lines.length > 0 && element("span", { class: "muted" }, foreign(lines.join(""))),
  );
}
