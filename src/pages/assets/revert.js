// The page of an undo: what returns, what is kept and why.

import { pause, post } from "./api.js";
import { decisionBar, refusalBanner, signature } from "./decision.js";
import { cardHeader, cell, cellValue, dataTable, groupBy, rowDiffs, scrollRegion, valueOf } from "./diff.js";
import { element, fill, foreign, showPage } from "./dom.js";
import { count, relativeTime } from "./format.js";
import { narrowingControls } from "./narrowing.js";
import { actionButton, aside, badge, banner, facts, failureSlot, moreButton, paragraph } from "./widgets.js";

/** @typedef {import("./types.js").Link} Link */
/** @typedef {import("./types.js").Undo} Undo */
/** @typedef {import("./types.js").UndoLine} UndoLine */
/** @typedef {import("./types.js").View<Undo>} UndoView */

const PROGRESS_MILLISECONDS = 500;
const TRIGGER_INTERFERED = "09000";

const CONFLICTS = new Map([
  ["CHANGED_AFTER", "Someone changed it after the agent did"],
  ["ROW_GONE", "Someone has deleted it"],
  ["KEY_TAKEN", "Another row has its key now"],
  ["ALREADY_REVERTED", "It was undone already"],
  ["VALUES_PRUNED", "Its old values are past their retention time"],
  ["SCHEMA_CHANGED", "The table's columns have changed"],
  ["CASCADE", "Undoing it would reach rows outside this undo"],
  ["CONSTRAINT", "Restoring it would break a constraint"],
  ["KEPT", "You chose to keep it"],
]);

/**
 * @param {UndoView} view
 * @param {import("./types.js").Link} link
 * @param {() => Promise<void>} reload
 */
export function showUndo(view, link, reload) {
  const { agent, request, detail } = view;
  showPage(
    "Undo",
    outcome(view, link, reload),
    element(
      "header",
      { class: "stack tight" },
      aside("Undo for agent ", element("strong", {}, agent), ", prepared ", relativeTime(request.createdAt)),
      element("h1", {}, headline(detail)),
    ),
    facts([
      ["Reason", foreign(detail.intent)],
      ["Undoes", scopeSummary(detail)],
    ]),
    detail.status === "PENDING" && narrowingControls(link, detail, reload),
    lineTables(link, detail, reload),
    decisionBar(link, view, reload, detail.rows > 0),
  );
}

/** @param {Undo} undo */
function headline({ status, rows, skipped, progress }) {
  if (status !== "APPLIED")
    return `Restore ${count(rows, "row")}${skipped > 0 ? ` and keep ${skipped.toLocaleString("en")} unchanged` : ""}`;
  const kept = progress?.skipped ?? skipped;
  return `Restored ${count(progress?.restored ?? rows, "row")}${kept > 0 ? ` and kept ${kept.toLocaleString("en")} unchanged` : ""}`;
}

/** @param {Undo} undo */
function scopeSummary({ scope, runs, agents }) {
  if (runs.length !== 1) return `${count(runs.length, "run")} of one task, by ${agents.join(", ")}`;
  const { intent, runId } = runs[0];
  return element(
    "span",
    {},
    scope === "CHANGE" ? "One change of the run “" : "The run “",
    foreign(intent ?? runId),
    "”",
  );
}

/**
 * @param {UndoView} view
 * @param {Link} link
 * @param {() => Promise<void>} reload
 */
function outcome({ request, detail }, link, reload) {
  switch (detail.status) {
    case "APPLIED":
      return banner(
        "good",
        "Undone",
        paragraph(
          signature(request),
          "An undo can itself be undone, from the ",
          element("a", { href: "/#view=runs" }, "inbox"),
          ".",
        ),
      );
    case "APPLYING":
      return applying(request, detail, link, reload);
    case "STALE":
      return banner(
        "warn",
        "Not applied",
        paragraph(
          "Its rows changed before it could be applied, so nothing was undone. Ask for the undo again to see them as they are now.",
        ),
      );
    case "EXPIRED":
      return banner(
        "",
        "Expired",
        paragraph(
          request.signedAt
            ? "It was not finished in time. Rows restored by then stay restored."
            : "Nobody signed it in time, so nothing was undone.",
        ),
      );
    default:
      return refusalBanner(request);
  }
}

/**
 * A large undo is applied in batches: by the agent, by `basalt revert`, or from here.
 * @param {import("./types.js").SignRequest} request
 * @param {Undo} undo
 * @param {Link} link
 * @param {() => Promise<void>} reload
 */
function applying(request, undo, link, reload) {
  const meter = element("progress", { "aria-label": "Progress of the undo" });
  const remaining = aside();
  const slot = failureSlot();
  const finish = actionButton("Apply the rest now", "compact", slot, async () => {
    await post("requests/finish", { link });
    await reload();
  });
  /** @param {Undo["progress"]} progress */
  function showProgress(progress) {
    if (!progress) return;
    meter.max = progress.lines;
    meter.value = progress.lines - progress.pending;
    remaining.textContent = `${count(progress.pending, "row")} to go`;
  }
  async function watch() {
    await pause(PROGRESS_MILLISECONDS);
    while (meter.isConnected) {
      // A poll that fails changes nothing; the request's own poll reports what lasts.
      const latest = await post("requests/lines", { link, after: 0, limit: 1 }).catch(() => undo);
      if (latest.status !== "APPLYING") return reload();
      showProgress(latest.progress);
      await pause(PROGRESS_MILLISECONDS);
    }
  }
  showProgress(undo.progress);
  watch();
  // No agent waits for an undo that began in the inbox.
  if (new URLSearchParams(location.hash.slice(1)).has("inbox")) finish.click();
  return banner(
    "info",
    "Approved, and being applied",
    paragraph(signature(request), "An undo this large goes in batches."),
    meter,
    element("div", { class: "row apart" }, remaining, finish),
    slot,
  );
}

/**
 * @param {Link} link
 * @param {Undo} undo
 * @param {() => Promise<void>} reload
 */
function lineTables(link, undo, reload) {
  const tables = element("div", { class: "stack" });
  const shown = aside();
  let { items: lines, nextLine } = undo;
  function draw() {
    const restored = lines.filter((line) => line.action === "RESTORE");
    const kept = groupBy(
      lines.filter((line) => line.action === "SKIP"),
      (line) => line.table,
    );
    fill(
      tables,
      kept.map(keptCard),
      rowDiffs(restored.map((line) => ({ ...line, before: line.now, after: line.set }))),
    );
    const covered = undo.tables.map(({ table, rows }) => `${table} (${rows.toLocaleString("en")})`).join(", ");
    fill(
      shown,
      `These are the first ${count(lines.length, "row")}. The whole undo restores rows in `,
      foreign(covered),
      ".",
    );
    shown.hidden = !nextLine;
  }
  draw();
  const loadMore = async () => {
    /** @type {Undo} */
    const page = await post("requests/lines", { link, after: nextLine });
    // Whoever has the link can narrow the plan, and these rows would not be the ones that Approve signs.
    if (page.choice !== undo.choice) {
      await reload();
      return false;
    }
    lines = lines.concat(page.items);
    nextLine = page.nextLine;
    draw();
    return !!nextLine;
  };
  return [tables, shown, !!nextLine && moreButton("Show more rows", loadMore)];
}

/** @param {UndoLine[]} lines */
function keptCard(lines) {
  const { table } = lines[0];
  const keys = [...new Set(lines.flatMap((line) => Object.keys(line.key ?? {})))];
  const rows = lines.map((line) => [
    ...keys.map((column) => cell(column, "key", cellValue(valueOf(line.key, column)))),
    cell("why", "remark", foreign(conflictText(line))),
  ]);
  const body = scrollRegion(table);
  body.append(dataTable([...keys, "why"], rows));
  return element(
    "section",
    { class: "card rows" },
    cardHeader(badge("warn", "Keep"), table, count(lines.length, "row")),
    body,
  );
}

/** @param {UndoLine} line */
function conflictText({ conflict = "", changedColumns, sqlState }) {
  const text = CONFLICTS.get(conflict) ?? conflict;
  if (sqlState === TRIGGER_INTERFERED) return "A trigger would skip the write, or put in other values";
  if (changedColumns?.length) return `${text}: ${changedColumns.join(", ")}`;
  return sqlState ? `${text} (SQLSTATE ${sqlState})` : text;
}
