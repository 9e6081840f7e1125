// One agent's activity and its runs.

import { post } from "../api.js";
import { element, fill, foreign } from "../dom.js";
import { count, relativeTime } from "../format.js";
import { aside, badge, failureBanner } from "../widgets.js";
import { activityChart } from "./chart.js";
import { pagedList } from "./paging.js";
import { addressOf } from "./route.js";

/** @typedef {import("../types.js").Run} Run */

const DAY = { label: "Last 24 hours", bucketSeconds: 1800, bars: 48 };
const PERIODS = new Map([
  ["hour", { label: "Last hour", bucketSeconds: 60, bars: 60 }],
  ["day", DAY],
  ["week", { label: "Last 7 days", bucketSeconds: 10800, bars: 56 }],
  ["month", { label: "Last 30 days", bucketSeconds: 43200, bars: 60 }],
]);

/**
 * @param {URLSearchParams} place
 * @param {string[]} agents
 */
export async function runsView(place, agents) {
  const agent = place.get("agent") ?? agents[0];
  const period = place.get("period") ?? "day";
  const { bucketSeconds, bars } = PERIODS.get(period) ?? DAY;
  const since = (Math.floor(Date.now() / 1000 / bucketSeconds) - bars + 1) * bucketSeconds * 1000;
  const span = { since, bucketSeconds, bars };
  // Counting a long period takes longer than listing runs, so the chart fills in when it is ready.
  const chart = activityChart([], span);
  chart.ariaBusy = "true";
  const chartSlot = element("div", {}, chart);
  post("inbox/activity", { agent, since: new Date(since), bucketSeconds })
    .then((buckets) => activityChart(buckets, span), failureBanner)
    .then((ready) => fill(chartSlot, ready));
  const runs = await pagedList(
    element("ul", { class: "card list" }),
    "This agent has no runs yet.",
    (cursor) => post("inbox/runs", { agent, cursor }),
    (run) => runEntry(agent, run),
  );
  const here = { view: "runs", agent, period };
  const toolbar = element(
    "div",
    { class: "row toolbar" },
    agents.length > 1 &&
      picker(
        "Agent",
        agents.map((name) => [name, name]),
        agent,
        (name) => ({ ...here, agent: name }),
      ),
    picker(
      "Period",
      [...PERIODS].map(([name, { label }]) => [name, label]),
      period,
      (name) => ({ ...here, period: name }),
    ),
  );
  return {
    title: "Runs",
    content: [
      element("header", { class: "row apart" }, element("h1", {}, "Runs of ", foreign(agent)), toolbar),
      chartSlot,
      ...runs,
    ],
  };
}

/**
 * @param {string} label
 * @param {string[][]} options Each a value and its label.
 * @param {string} current
 * @param {(value: string) => Record<string, string>} placeFor
 */
function picker(label, options, current, placeFor) {
  const select = element(
    "select",
    { "aria-label": label },
    options.map(([value, text]) => element("option", { value, selected: value === current }, text)),
  );
  select.addEventListener("change", () => location.assign(addressOf(placeFor(select.value))));
  return select;
}

/**
 * @param {string} agent
 * @param {Run} run
 */
function runEntry(agent, run) {
  const title = element(
    "a",
    { class: "title", href: addressOf({ view: "run", agent, run: run.runId }) },
    runTitle(run),
  );
  const where = run.tables.length > 0 && foreign(` · ${run.tables.join(", ")}`);
  return element(
    "li",
    {},
    element("div", { class: "body" }, title, aside(relativeTime(run.startedAt), where)),
    runCounts(run),
  );
}

/** @param {Run} run */
export function runTitle({ intent }) {
  return intent ? foreign(intent) : "A connection with no stated reason";
}

/** @param {Run} run */
export function runCounts({ reads, rowsWritten, held, refused, reverted }) {
  return element(
    "div",
    { class: "row" },
    reads > 0 && badge("", count(reads, "read")),
    rowsWritten > 0 && badge("info", `${count(rowsWritten, "row")} written`),
    held > 0 && badge("warn", `${held} held`),
    refused > 0 && badge("bad", `${refused} refused`),
    reverted > 0 && badge("good", `${reverted} undone`),
  );
}
