// Change records as entries of a timeline.

import { post } from "../api.js";
import { rowDiffs } from "../diff.js";
import { element, foreign } from "../dom.js";
import { count, exactTime } from "../format.js";
import { actionButton, aside, badge, failureSlot, sentence, statementBlock } from "../widgets.js";
import { addressOf } from "./route.js";

/** @typedef {import("../types.js").Change} Change */

/** @type {Record<string, {label: string, tone: import("../widgets.js").Tone, series: string}>} */
const STATUSES = {
  APPLIED: { label: "Applied", tone: "info", series: "writes" },
  REVERTED: { label: "Undone", tone: "good", series: "writes" },
  APPROVAL_PENDING: { label: "Held", tone: "warn", series: "holds" },
  APPROVAL_EXPIRED: { label: "Expired", tone: "", series: "holds" },
  REFUSED: { label: "Refused", tone: "bad", series: "refusals" },
};

/** @type {typeof STATUSES[string]} */
const HELD_THEN_APPLIED = { label: "Held, later applied", tone: "", series: "holds" };

/**
 * @param {Change} change
 * @param {boolean} namesRun Whether to say whose change it is, for a list that mixes runs.
 */
export function timelineEntry(change, namesRun) {
  const { actor, rows = 0, rowChanges = [], statement, params } = change;
  const sql = statement && statementBlock({ statement, params });
  const time = element("time", { datetime: change.at }, exactTime(change.at));
  if (change.op === "SELECT" && change.status === "APPLIED") {
    const source = change.tables.length > 0 && foreign(` from ${change.tables.join(", ")}`);
    return element(
      "li",
      {},
      element("details", {}, element("summary", {}, `Read ${count(rows, "row")}`, source, " · ", time), sql),
    );
  }

  const { label, tone, series } = change.appliedAs ? HELD_THEN_APPLIED : STATUSES[change.status];
  const slot = failureSlot();
  const run =
    namesRun &&
    actor.runId &&
    element("a", { href: addressOf({ view: "run", agent: actor.name, run: actor.runId }) }, actor.name);
  const title = element(
    "div",
    {},
    element("h3", {}, change.op === "REVERT" && "Undo: ", change.intent ? foreign(change.intent) : "No reason given"),
    aside(
      badge(tone, label),
      " ",
      run,
      run && " · ",
      time,
      change.signedBy && [" · approved with “", foreign(change.signedBy), "”"],
    ),
  );
  const undo =
    change.status === "APPLIED" &&
    rows > 0 &&
    undoButton(namesRun ? "Undo change" : "Undo", { agent: actor.name, scope: "CHANGE", id: change.changeId }, slot);
  const entry = element(
    "div",
    { class: "stack tight" },
    element("header", { class: "row apart heading" }, title, undo),
    slot,
    change.status === "REFUSED" && change.reason && sentence(change.reason.message),
    rowDiffs(rowChanges),
    change.rowChangesTruncated && aside(`These are ${rowChanges.length} of ${count(rows, "row")}.`),
    sql && (rowChanges.length > 0 ? element("details", {}, element("summary", {}, "SQL"), sql) : sql),
  );
  return element("li", { class: series }, entry);
}

/**
 * Prepares an undo and opens its page, where it still needs a signature.
 * @param {string} label
 * @param {{agent: string, scope: "CHANGE" | "RUN" | "TASK", id: string}} target
 * @param {HTMLElement} slot
 */
export function undoButton(label, target, slot) {
  return actionButton(label, "compact", slot, async () => {
    const { url } = await post("inbox/undo", target);
    location.assign(`${url}&inbox`);
  });
}
