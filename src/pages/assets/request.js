// Keeps the page of a hold, an allowance or an undo in step with its request.

import { showAllowance } from "./allowance.js";
import { Failure, pause, post, readLink } from "./api.js";
import { showHold } from "./approval.js";
import { landmark } from "./dom.js";
import { showUndo } from "./revert.js";

/** @typedef {import("./types.js").View<any>} View */

const POLL_MILLISECONDS = 1000;
const PAGES = { HOLD: showHold, ALLOWANCE: showAllowance, UNDO: showUndo };

export async function show() {
  const link = readLink(location.href);
  /** @type {View} */
  let view = await post("requests/view", { link });

  async function reload() {
    const previous = view;
    view = await post("requests/view", { link });
    PAGES[view.request.purpose](view, link, reload);
    if (view.detail.status !== previous.detail.status) pointAtOutcome();
  }

  async function hasMovedOn() {
    const { request, detail } = view;
    // A request does not show that its allowance was ended, or its signed hold given up.
    if (request.purpose === "ALLOWANCE" || detail.status === "APPROVED") {
      return (await post("requests/view", { link })).detail.status !== detail.status;
    }
    return (await post("requests/status", { link })).status !== view.request.status;
  }

  PAGES[view.request.purpose](view, link, reload);
  while (["PENDING", "APPROVED", "APPLYING"].includes(view.detail.status)) {
    await pause(POLL_MILLISECONDS);
    try {
      if (!document.hidden && (await hasMovedOn())) await reload();
    } catch (error) {
      if (!(error instanceof Failure && error.isPassing)) throw error;
    }
  }
}

/** The button that had the focus is gone, and the outcome is at the top of what may be a long page. */
function pointAtOutcome() {
  const outcome = landmark("main").querySelector(".banner");
  if (!(outcome instanceof HTMLElement)) return;
  outcome.tabIndex = -1;
  outcome.focus({ preventScroll: true });
  scrollTo(0, 0);
}
