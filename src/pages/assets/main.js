import { Failure } from "./api.js";
import { refreshRelativeTimes } from "./format.js";
import { failureDetails, paragraph, showCard } from "./widgets.js";

const CLOCK_MILLISECONDS = 30_000;

/** @type {Map<string, () => Promise<{show: () => Promise<void>}>>} */
const LINKED_PAGES = new Map([
  ["approvals", () => import("./request.js")],
  ["reverts", () => import("./request.js")],
  ["enrol", () => import("./enrol.js")],
]);

/** @param {unknown} error */
function showFailure(error) {
  if (error instanceof Failure && error.status === 404) {
    showCard(
      "This link does not work",
      ...failureDetails(error),
      paragraph("Check that you copied all of it, the part after # included."),
    );
  } else {
    showCard("This page could not load", ...failureDetails(error));
  }
}

const loadLinkedPage = LINKED_PAGES.get(location.pathname.split("/")[1]);
// A reissued link differs from the old one only in its fragment, which alone would load nothing.
if (loadLinkedPage) addEventListener("hashchange", () => location.reload());
setInterval(refreshRelativeTimes, CLOCK_MILLISECONDS);
(loadLinkedPage?.() ?? import("./inbox/shell.js")).then((page) => page.show()).catch(showFailure);
