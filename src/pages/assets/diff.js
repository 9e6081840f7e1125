// Row changes as tables, one for each table and operation, with the changed cells marked.

import { element, fill, foreign, foreignString } from "./dom.js";
import { count } from "./format.js";
import { badge, paragraph } from "./widgets.js";

/** @typedef {import("./types.js").RowChange} RowChange */
/** @typedef {import("./types.js").Row} Row */
/** @typedef {import("./dom.js").Child} Child */

/** Longer values start folded. */
const EXCERPT_LENGTH = 240;
const EXCERPT_LEAD = 40;
/** The longest unchanged value that is shown to help a person recognise a row. */
const LABEL_LENGTH = 40;

/** @type {Record<string, {label: string, tone: import("./widgets.js").Tone, style: string}>} */
const OPERATIONS = {
  INSERT: { label: "Insert", tone: "good", style: "adds" },
  UPDATE: { label: "Update", tone: "info", style: "" },
  DELETE: { label: "Delete", tone: "bad", style: "removes" },
};

/** @param {RowChange[]} changes */
export function rowDiffs(changes) {
  const kind = (/** @type {RowChange} */ change) => [
    change.table,
    change.op,
    !!change.cascaded,
    !!change.redacted,
    !!change.pruned,
  ];
  const groups = groupBy(changes, (change) => JSON.stringify(kind(change)));
  groups.sort((a, b) => Number(!!a[0].cascaded) - Number(!!b[0].cascaded));
  return groups.map((group) => {
    const { table, op, redacted, pruned } = group[0];
    if (pruned) return countOnly(table, op, group.length, "These values are past their retention time.");
    if (redacted)
      return countOnly(table, op, group.length, "The agent may not read these rows, so their values are not shown.");
    return diffCard(group);
  });
}

/**
 * @template Item
 * @param {Item[]} items
 * @param {(item: Item) => string} keyOf
 */
export function groupBy(items, keyOf) {
  /** @type {Map<string, Item[]>} */
  const groups = new Map();
  for (const item of items) {
    const group = groups.get(keyOf(item));
    if (group) group.push(item);
    else groups.set(keyOf(item), [item]);
  }
  return [...groups.values()];
}

/**
 * @param {string} table
 * @param {string} op
 * @param {number} rows
 * @param {string} reason
 */
function countOnly(table, op, rows, reason) {
  const header = cardHeader(operationBadge(op), table, count(rows, "row"));
  return element("section", { class: "card rows" }, header, element("footer", {}, reason));
}

/** @param {string} op */
function operationBadge(op) {
  return badge(OPERATIONS[op].tone, OPERATIONS[op].label);
}

/**
 * @param {Node} mark
 * @param {string} table
 * @param {...Child} summary
 */
export function cardHeader(mark, table, ...summary) {
  return element(
    "header",
    {},
    mark,
    element("h3", {}, foreign(table)),
    element("span", { class: "muted small" }, summary),
  );
}

/** @param {RowChange[]} changes */
function diffCard(changes) {
  const { table, op, cascaded } = changes[0];
  const { keys, all, changed, brief } = chooseColumns(changes);
  // Changed columns are named here too, in case a wide table pushes one out of sight.
  const header = cardHeader(
    operationBadge(op),
    table,
    count(changes.length, "row"),
    cascaded && ", by a cascade or trigger",
    op === "UPDATE" &&
      (changed.length > 0 ? foreign(` · changes ${changed.join(", ")}`) : " · no visible value changes"),
  );
  const body = scrollRegion(table);
  const draw = (/** @type {string[]} */ columns) =>
    fill(
      body,
      dataTable(
        columns,
        changes.map((change) => columns.map((column) => diffCell(change, column, keys.has(column)))),
      ),
    );
  draw(brief);
  if (brief.length < all.length) {
    const toggle = element("button", { type: "button", class: "link", "aria-expanded": "false" }, "All columns");
    toggle.addEventListener("click", () => {
      const expand = toggle.ariaExpanded === "false";
      toggle.ariaExpanded = String(expand);
      toggle.textContent = expand ? "Changed columns" : "All columns";
      draw(expand ? all : brief);
    });
    header.append(toggle);
  }
  return element("section", { class: `card rows ${OPERATIONS[op].style}` }, header, body, footnotes(changes));
}

/** @param {RowChange[]} changes */
function chooseColumns(changes) {
  const names = (/** @type {Row | null | undefined} */ row) => Object.keys(row ?? {});
  const keys = new Set(changes.flatMap((change) => names(change.key)));
  const all = [
    ...new Set([
      ...keys,
      ...changes.flatMap((change) => [...(change.columns ?? []), ...names(change.before), ...names(change.after)]),
    ]),
  ];
  const changed = all.filter((column) => changes.some((change) => differs(change, column)));
  if (changes[0].op !== "UPDATE") return { keys, all, changed, brief: all };
  const others = all.filter((column) => !keys.has(column) && !changed.includes(column));
  const label = others.find((column) => changes.every((change) => isLabel(valueOf(change.before, column))));
  return { keys, all, changed, brief: [...new Set([...keys, ...(label ? [label] : []), ...changed])] };
}

/** @param {string | null | undefined} value */
function isLabel(value) {
  return !!value && value.length <= LABEL_LENGTH && /^\p{L}/u.test(value);
}

/**
 * @param {Row | null | undefined} row
 * @param {string} column
 */
export function valueOf(row, column) {
  return row && Object.hasOwn(row, column) ? row[column] : undefined;
}

/**
 * @param {RowChange} change
 * @param {string} column
 */
function differs(change, column) {
  const after = valueOf(change.after, column);
  return change.op === "UPDATE" && after !== undefined && valueOf(change.before, column) !== after;
}

/**
 * @param {RowChange} change
 * @param {string} column
 * @param {boolean} isKey
 */
function diffCell(change, column, isKey) {
  const before = valueOf(change.before, column);
  const after = valueOf(change.after, column);
  const unsigned = change.databaseColumns?.includes(column) && element("sup", { title: "Set by the database" }, "*");
  if (!differs(change, column)) {
    const value = [after, before, valueOf(change.key, column)].find((known) => known !== undefined);
    return cell(column, isKey ? "key" : "", cellValue(value), unsigned);
  }
  const start = firstDifference(before ?? "", after ?? "");
  return cell(
    column,
    "",
    before !== undefined && element("del", {}, cellValue(before, start)),
    element("span", { class: "arrow" }, " → "),
    element("ins", {}, cellValue(after, start)),
    unsigned,
    differsPastExcerpts(before ?? "", after ?? "", start) && badge("warn", "More has changed in the folded part"),
  );
}

/**
 * @param {string} before
 * @param {string} after
 * @param {number} start Where they first differ.
 */
function differsPastExcerpts(before, after, start) {
  const [oldRest, newRest] = [before, after].map((value) => value.slice(excerptStart(start) + EXCERPT_LENGTH));
  return !(after.endsWith(oldRest) && before.endsWith(newRest));
}

/** @param {number} focus */
function excerptStart(focus) {
  return Math.max(0, focus - EXCERPT_LEAD);
}

/**
 * @param {string} before
 * @param {string} after
 */
function firstDifference(before, after) {
  let position = 0;
  while (position < before.length && before[position] === after[position]) position += 1;
  return position;
}

/**
 * A folded value shows the part around `focus`, so that the change is never in the folded part alone.
 * @param {string | null | undefined} value
 * @param {number} focus
 */
export function cellValue(value, focus = 0) {
  if (value === undefined) return null;
  if (!value) return element("span", { class: "absent" }, value === null ? "NULL" : "empty");
  if (value.length <= EXCERPT_LENGTH) return foreign(value);
  const start = excerptStart(focus);
  const end = start + EXCERPT_LENGTH;
  const unfold = element("button", { type: "button", class: "link" }, `Show all ${count(value.length, "character")}`);
  const excerpt = element(
    "span",
    {},
    start > 0 && "…",
    foreign(value.slice(start, end)),
    end < value.length && "…",
    " ",
    unfold,
  );
  unfold.addEventListener("click", () => excerpt.replaceWith(foreign(value)));
  return excerpt;
}

/** @param {RowChange[]} changes */
function footnotes(changes) {
  const unsigned = [...new Set(changes.flatMap((change) => change.databaseColumns ?? []))];
  const blind = changes.filter((change) => change.blindWrite).length;
  if (unsigned.length === 0 && blind === 0) return null;
  return element(
    "footer",
    {},
    unsigned.length > 0 &&
      paragraph(
        "* The database sets ",
        foreign(unsigned.join(", ")),
        " when the write applies. The final value may differ, and is not signed.",
      ),
    blind > 0 &&
      paragraph(`The agent changed ${count(blind, "row")} here without reading ${blind === 1 ? "it" : "them"} first.`),
  );
}

/** @param {string} table */
export function scrollRegion(table) {
  return element("div", {
    class: "scroll",
    tabindex: "0",
    role: "group",
    "aria-label": `Rows of ${foreignString(table)}`,
  });
}

/**
 * @param {string} column
 * @param {string} style
 * @param {...Child} content
 */
export function cell(column, style, ...content) {
  return element("td", { class: style, "data-column": foreignString(column) }, element("div", {}, content));
}

/**
 * @param {string[]} columns
 * @param {HTMLElement[][]} rows
 */
export function dataTable(columns, rows) {
  const headings = columns.map((column) => element("th", { scope: "col" }, foreign(column)));
  const body = rows.map((cells) => element("tr", {}, cells));
  return element("table", {}, element("thead", {}, element("tr", {}, headings)), element("tbody", {}, body));
}
