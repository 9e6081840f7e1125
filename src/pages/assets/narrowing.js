// Lets the person choose what an undo covers. Each choice plans the undo again.

import { post } from "./api.js";
import { valueOf } from "./diff.js";
import { element, foreign } from "./dom.js";
import { count } from "./format.js";
import { attempt, failureSlot } from "./widgets.js";

/** @typedef {import("./types.js").Narrowing} Narrowing */

/** Past this, a list of single rows is no help; tables and runs remain. */
const MAX_ROW_CHOICES = 50;
/** A row with no key is named by all of its values, so each is cut short. */
const NAME_VALUE_LENGTH = 80;

/** These outlast the redraw that follows each choice. */
let isOpen = false;
let focusedChoice = "";

/**
 * @param {import("./types.js").Link} link
 * @param {import("./types.js").Undo} undo
 * @param {() => Promise<void>} reload
 */
export function narrowingControls(link, undo, reload) {
  const { narrowing } = undo;
  const slot = failureSlot();

  /**
   * @param {string} name
   * @param {Node | string} label
   * @param {boolean} checked
   * @param {Partial<Narrowing>} toggled
   */
  function choice(name, label, checked, toggled) {
    const box = element("input", { type: "checkbox", checked });
    box.addEventListener("change", () => {
      focusedChoice = name;
      attempt(box, slot, async () => {
        // Until the new plan is drawn, Approve would sign the old one.
        document.body.inert = true;
        try {
          await post("requests/narrow", { link, narrowing: { ...narrowing, ...toggled } });
          await reload();
        } finally {
          box.checked = checked;
          document.body.inert = false;
        }
      });
    });
    if (name === focusedChoice) requestAnimationFrame(() => box.focus({ preventScroll: true }));
    return element("label", { class: "check" }, box, label);
  }

  /**
   * @param {string} legend
   * @param {"keepRuns" | "keepTables" | "keepRows"} list
   * @param {[string, string][]} options Each a value and its label.
   */
  function group(legend, list, options) {
    const kept = narrowing[list];
    const boxes = options.map(([value, label]) => {
      const included = !kept.includes(value);
      const toggled = included ? [...kept, value] : kept.filter((other) => other !== value);
      return choice(value, foreign(label), included, { [list]: toggled });
    });
    return (options.length > 1 || kept.length > 0) && element("fieldset", {}, element("legend", {}, legend), boxes);
  }

  const rows = undo.items.filter(
    (line) => !line.redacted && (line.action === "RESTORE" || narrowing.keepRows.includes(line.rowId)),
  );
  const groups = [
    group(
      "Runs",
      "keepRuns",
      undo.runs.map((run) => [run.runId, `${run.intent ?? run.runId} (${run.agent})`]),
    ),
    group(
      "Tables",
      "keepTables",
      undo.tables.map(({ table }) => [table, table]),
    ),
    rows.length <= MAX_ROW_CHOICES &&
      group(
        "Rows",
        "keepRows",
        rows.map((line) => [line.rowId, rowName(line)]),
      ),
  ];
  const chooser = element("details", { open: isOpen }, element("summary", {}, "Choose what to undo"), groups);
  chooser.addEventListener("toggle", () => (isOpen = chooser.open));
  const ownColumns =
    (undo.ownColumnRows > 0 || narrowing.ownColumns) &&
    choice("ownColumns", ownColumnsLabel(undo.ownColumnRows), narrowing.ownColumns, {
      ownColumns: !narrowing.ownColumns,
    });
  const hasGroups = groups.some(Boolean);
  return (
    (ownColumns || hasGroups) &&
    element("section", { class: "card padded stack tight" }, ownColumns, hasGroups && chooser, slot)
  );
}

/** @param {number} rows */
function ownColumnsLabel(rows) {
  return `Restore only the agent's columns in ${rows > 0 ? count(rows, "row") : "rows"} where someone changed other columns`;
}

/** @param {import("./types.js").UndoLine} line */
function rowName({ table, key, now, set }) {
  const row = key ?? set ?? now;
  return `${table}, ${Object.keys(row ?? {})
    .map((column) => `${column} ${valueOf(row, column)?.slice(0, NAME_VALUE_LENGTH) ?? "NULL"}`)
    .join(", ")}`;
}
