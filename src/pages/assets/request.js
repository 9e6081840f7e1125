// Keeps the page of a hold, an allowance or an undo in step with its request.

import { showAllowance } from "./allowance.js";
import { Failure, pause, post, readLink } from "./api.js";
import { showHold } from "./approval.js";
import { showUndo } from "./revert.js";

const POLL_MILLISECONDS = 1000;
const PAGES = { HOLD: showHold, ALLOWANCE: showAllowance, UNDO: showUndo };

export async function show() {
  const link = readLink(location.href);
  let status = "";
  async function reload() {
    /** @type {import("./types.js").View<any>} */
    const view = await post("requests/view", { link });
    const decided = status !== "" && status !== view.request.status;
    status = view.request.status;
    PAGES[view.request.purpose](view, link, reload);
    if (decided) scrollTo(0, 0);
  }

  await reload();
  while (status === "PENDING" || status === "SIGNED") {
    await pause(POLL_MILLISECONDS);
    if (document.hidden) continue;
    try {
      const request = await post("requests/status", { link });
      if (request.status !== status) await reload();
    } catch (error) {
      if (!(error instanceof Failure && error.isPassing)) throw error;
    }
  }
}
