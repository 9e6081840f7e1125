// What waits for the person, kept current by a long poll. Browsers slow the timers of a background
// tab, but not its requests, so notices still come at once.

import { Failure, pause, post } from "../api.js";
import { element, fill, foreign, foreignString } from "../dom.js";
import { count, relativeTime } from "../format.js";
import { actionButton, aside, badge, banner, failureSlot, paragraph } from "../widgets.js";
import { addressOf } from "./route.js";

/** @typedef {import("../types.js").Waiting} Waiting */

const RETRY_MILLISECONDS = 2000;
/** The most requests that one signature can cover. */
const MAX_TOGETHER = 100;
const KINDS = { HOLD: "Held write", UNDO: "Undo", ALLOWANCE: "Allowance" };

export const waitingCount = element("span", { class: "badge warn", hidden: true });
const troubles = element("div", { class: "stack tight", hidden: true });
const list = element("div", { class: "stack", "aria-live": "polite" });

/** @type {Waiting[] | null} */
let items = null;
/** @type {Set<string>} */
const selected = new Set();

export async function watchWaiting() {
  let version = null;
  for (;;) {
    try {
      /** @type {{version: string, items: Waiting[], troubles: {agent: string, message: string}[]}} */
      const latest = await post("inbox/waiting", { version });
      showTroubles(latest.troubles.map(({ agent, message }) => `${agent}: ${message}`));
      if (latest.version !== version) accept(latest.items);
      version = latest.version;
    } catch (error) {
      if (!(error instanceof Failure && error.isPassing)) throw error;
      showTroubles([error.message]);
      version = null;
      await pause(RETRY_MILLISECONDS);
    }
  }
}

/** @param {string[]} messages */
function showTroubles(messages) {
  troubles.hidden = messages.length === 0;
  fill(
    troubles,
    banner(
      "warn",
      "This list may be out of date",
      messages.map((message) => paragraph(foreign(message))),
    ),
  );
}

/** @param {Waiting[]} latest */
function accept(latest) {
  const known = items && new Set(items.map((item) => item.request.id));
  items = latest;
  const pending = latest.filter(isPending);
  if (known) pending.filter((item) => !known.has(item.request.id)).forEach(notify);
  waitingCount.textContent = String(pending.length);
  waitingCount.hidden = pending.length === 0;
  draw(latest);
}

/** @param {Waiting} item */
function isPending(item) {
  return item.request.status === "PENDING";
}

/** @param {Waiting} item */
function isSelectable(item) {
  return isPending(item) && item.request.purpose === "HOLD";
}

export function selectedHolds() {
  return (items ?? []).filter((item) => isSelectable(item) && selected.has(item.request.id));
}

/** Phones have no `Notification` constructor outside a service worker. */
const CAN_NOTIFY = "Notification" in window && !matchMedia("(pointer: coarse)").matches;

/** @param {Waiting} item */
function notify({ agent, headline, url, request }) {
  if (!CAN_NOTIFY || Notification.permission !== "granted") return;
  const notice = new Notification(`${agent} needs your approval`, {
    body: foreignString(request.purpose === "UNDO" ? `Undo ready: ${headline}` : headline),
    tag: request.id,
  });
  notice.addEventListener("click", () => open(url, "_blank", "noopener"));
}

export async function waitingView() {
  const slot = failureSlot();
  const enable = actionButton("Turn on notifications", "compact", slot, async () => {
    enable.hidden = (await Notification.requestPermission()) !== "default";
  });
  const offer = CAN_NOTIFY && Notification.permission === "default" && enable;
  const heading = element("header", { class: "row apart" }, element("h1", {}, "Waiting for you"), offer);
  return { title: "Inbox", content: [heading, slot, troubles, list] };
}

/** @param {Waiting[]} all */
function draw(all) {
  const pending = all.filter(isPending);
  const approved = all.filter((item) => !isPending(item));
  const holds = pending.filter(isSelectable);
  const together = holds.length > 1 ? togetherControls(holds) : null;
  fill(
    list,
    pending.length === 0
      ? element(
          "div",
          { class: "card empty" },
          element("h2", {}, "Nothing waits for you"),
          element("p", { class: "muted" }, "Held writes and undos appear here as they come."),
        )
      : element(
          "ul",
          { class: "card list" },
          pending.map((item) => entry(item, together?.checkboxFor(item))),
        ),
    together?.bar,
    approved.length > 0 && [
      element("h2", {}, "Approved, not yet applied"),
      element(
        "ul",
        { class: "card list" },
        approved.map((item) => entry(item)),
      ),
    ],
  );
}

/** @param {Waiting[]} holds */
function togetherControls(holds) {
  const slot = failureSlot();
  const review = actionButton("", "primary", slot, () => location.assign(addressOf({ view: "together" })));
  function update() {
    const chosen = selectedHolds().length;
    review.textContent = chosen > 0 ? `Review ${count(chosen, "write")} together` : "Review together";
    review.disabled = chosen === 0 || chosen > MAX_TOGETHER;
  }
  update();
  const selectAll = actionButton("Select all", "link", slot, () => {
    for (const hold of holds.slice(0, MAX_TOGETHER)) selected.add(hold.request.id);
    draw(items ?? []);
  });
  /** @param {Waiting} item */
  function checkboxFor(item) {
    if (!isSelectable(item)) return element("span", { class: "gap" });
    const { id } = item.request;
    const box = element("input", {
      type: "checkbox",
      checked: selected.has(id),
      "aria-label": `Select: ${foreignString(item.headline)}`,
    });
    box.addEventListener("change", () => {
      if (box.checked) selected.add(id);
      else selected.delete(id);
      update();
    });
    return box;
  }
  return { checkboxFor, bar: element("div", { class: "row apart" }, selectAll, review) };
}

/**
 * @param {Waiting} item
 * @param {Node} [checkbox]
 */
function entry({ agent, request, headline, intent, url }, checkbox) {
  const body = element(
    "div",
    { class: "body" },
    element("a", { class: "title", href: url }, request.purpose === "UNDO" && "Undo ready: ", foreign(headline)),
    paragraph(foreign(intent)),
    aside(
      badge(request.purpose === "HOLD" ? "warn" : "info", KINDS[request.purpose]),
      " ",
      agent,
      " · ",
      relativeTime(request.createdAt),
    ),
  );
  return element("li", {}, checkbox, body);
}
