// One run, as a timeline.

import { post } from "../api.js";
import { element, foreign } from "../dom.js";
import { exactTime } from "../format.js";
import { aside, failureSlot } from "../widgets.js";
import { pagedList } from "./paging.js";
import { addressOf } from "./route.js";
import { runCounts, runTitle } from "./runs.js";
import { timelineEntry, undoButton } from "./timeline.js";

/** @param {URLSearchParams} place */
export async function runView(place) {
  const agent = place.get("agent") ?? "";
  const runId = place.get("run") ?? "";
  const withReads = place.get("reads") !== "hidden";
  /** @type {[import("../types.js").Run, import("../dom.js").Child[]]} */
  const [run, timeline] = await Promise.all([
    post("inbox/run", { agent, runId }),
    pagedList(
      element("ol", { class: "timeline" }),
      "Nothing to show for this run.",
      (cursor) => post("inbox/changes", { agent, runId, withReads, cursor }),
      (change) => timelineEntry(change, false),
    ),
  ]);
  const slot = failureSlot();
  const undo =
    run.rowsWritten > 0 &&
    element(
      "div",
      { class: "row" },
      undoButton("Undo run", { agent, scope: "RUN", id: runId }, slot),
      undoButton("Undo task", { agent, scope: "TASK", id: run.taskId }, slot),
    );
  const reads = element(
    "a",
    { class: "small", href: addressOf({ view: "run", agent, run: runId, reads: withReads ? "hidden" : "shown" }) },
    withReads ? "Hide reads" : "Show reads",
  );
  const heading = element(
    "header",
    { class: "stack tight" },
    aside(
      element("a", { href: addressOf({ view: "runs", agent }) }, foreign(agent)),
      ` · started ${exactTime(run.startedAt)} · `,
      element("code", { class: "identifier" }, run.runId),
    ),
    element("h1", {}, runTitle(run)),
    element(
      "div",
      { class: "row apart" },
      element("div", { class: "row" }, runCounts(run), run.reads > 0 && reads),
      undo,
    ),
  );
  return { title: "Run", content: [heading, slot, ...timeline] };
}
