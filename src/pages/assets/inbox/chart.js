// An agent's activity over time. Reads get a scale of their own, or they would flatten the rest.

import { element } from "../dom.js";
import { exactTime } from "../format.js";

/** @typedef {import("../types.js").Bucket} Bucket */
/** @typedef {"reads" | "writes" | "holds" | "refusals"} Series */

/** @type {Series[]} */
const SERIES = ["reads", "writes", "holds", "refusals"];

/**
 * @param {Bucket[]} buckets Those with any activity.
 * @param {{since: number, bucketSeconds: number, bars: number}} span
 */
export function activityChart(buckets, { since, bucketSeconds, bars }) {
  const slots = Array.from({ length: bars }, (_, index) => ({
    at: since + index * bucketSeconds * 1000,
    reads: 0,
    writes: 0,
    holds: 0,
    refusals: 0,
  }));
  for (const bucket of buckets) {
    const index = Math.floor((Date.parse(bucket.at) - since) / 1000 / bucketSeconds);
    const slot = slots[Math.max(0, Math.min(bars - 1, index))];
    for (const series of SERIES) slot[series] += bucket[series];
  }
  const legend = SERIES.map((series) => {
    const total = slots.reduce((sum, slot) => sum + slot[series], 0);
    const amount = element("strong", {}, total.toLocaleString("en"));
    return element(
      "span",
      { class: "row" },
      element("span", { class: `swatch ${series}` }),
      amount,
      " ",
      element("span", { class: "muted" }, total === 1 ? series.slice(0, -1) : series),
    );
  });
  const start = new Date(since).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
  return element(
    "figure",
    { class: "card padded chart" },
    element("figcaption", { class: "row legend" }, legend),
    plot(slots, ["reads"], "reading"),
    plot(slots, ["writes", "holds", "refusals"], ""),
    element(
      "div",
      { class: "row apart muted small axis", "aria-hidden": "true" },
      element("span", {}, start),
      element("span", {}, "now"),
    ),
  );
}

/**
 * @param {(Record<Series, number> & {at: number})[]} slots
 * @param {Series[]} stacked
 * @param {string} style
 */
function plot(slots, stacked, style) {
  const tallest = Math.max(1, ...slots.map((slot) => stacked.reduce((sum, series) => sum + slot[series], 0)));
  const bars = slots.map((slot) => {
    const segments = stacked
      .filter((series) => slot[series] > 0)
      .map((series) => {
        const segment = element("div", { class: series });
        segment.style.height = `${(100 * slot[series]) / tallest}%`;
        return segment;
      });
    const title = [exactTime(slot.at), ...SERIES.map((series) => `${series}: ${slot[series]}`)].join("\n");
    return element("div", { class: "bar", title }, segments);
  });
  return element(
    "div",
    {
      class: `plot ${style}`,
      "aria-hidden": "true",
      "data-top": tallest.toLocaleString("en", { notation: "compact" }),
    },
    bars,
  );
}
