// Keeps the page of a hold, an allowance or an undo in step with its request.

import { Failure, pause, post, readLink } from "./api.js";

const POLL_MILLISECONDS = 1000;

/**
 * @template Detail
 * @param {(view: import("./types.js").View<Detail>, link: import("./types.js").Link, reload: () => Promise<void>) => void} draw
 */
export async function followRequest(draw) {
  const link = readLink(location.href);
  let status = "";
  async function reload() {
    const view = await post("requests/view", { link });
    const decided = status !== "" && status !== view.request.status;
    status = view.request.status;
    draw(view, link, reload);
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
