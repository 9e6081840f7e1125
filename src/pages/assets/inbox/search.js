// Which agent changed this row, and why?

import { post } from "../api.js";
import { element } from "../dom.js";
import { aside, failureBanner, field } from "../widgets.js";
import { pagedList } from "./paging.js";
import { addressOf } from "./route.js";
import { timelineEntry } from "./timeline.js";

/** @param {URLSearchParams} place */
export async function searchView(place) {
  const [table, key] = [place.get("table") ?? "", place.get("key") ?? ""];
  const plain = { type: "text", autocapitalize: "off", spellcheck: "false" };
  const tableInput = element("input", { ...plain, value: table, placeholder: "public.leads", required: true });
  const keyInput = element("input", { ...plain, value: key, placeholder: "42" });
  const fields = element(
    "div",
    { class: "search" },
    field("Table", tableInput),
    field("Primary key", keyInput),
    element("button", { class: "primary" }, "Search"),
  );
  const hint = aside(
    "For a key of several columns, write ",
    element("code", {}, '{"order_id": 7, "line": 2}'),
    ". Leave the key empty for the whole table.",
  );
  const form = element("form", { class: "card padded stack tight", role: "search" }, fields, hint);
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    location.assign(addressOf({ view: "search", table: tableInput.value.trim(), key: keyInput.value.trim() }));
  });
  const results = table ? await history(table, key).catch((error) => [failureBanner(error)]) : [];
  return { title: "Row history", content: [element("h1", {}, "Which agent changed this row?"), form, ...results] };
}

/**
 * @param {string} table
 * @param {string} key
 */
function history(table, key) {
  return pagedList(
    element("ol", { class: "timeline" }),
    `The ledger has no change by an agent to ${key ? "this row" : "this table"}.`,
    (cursor) => post("inbox/search", { table, key, cursor }),
    (change) => timelineEntry(change, true),
  );
}
