// The page of a held write.

import { decisionBar, refusalBanner, signature, withdrawButton } from "./decision.js";
import { rowDiffs } from "./diff.js";
import { element, foreign, showPage } from "./dom.js";
import { relativeTime } from "./format.js";
import { aside, banner, facts, paragraph, statementBlock } from "./widgets.js";

/** @typedef {import("./types.js").View<import("./types.js").Hold>} HoldView */

/**
 * @param {HoldView} view
 * @param {import("./types.js").Link} link
 * @param {() => Promise<void>} reload
 */
export function showHold(view, link, reload) {
  showPage(
    "Held write",
    outcome(view, link, reload),
    holdReview(view, "h1"),
    view.detail.status === "PENDING" && decisionBar(link, view, reload),
  );
}

/**
 * @param {HoldView} view
 * @param {import("./types.js").Link} link
 * @param {() => Promise<void>} reload
 */
function outcome({ request, detail }, link, reload) {
  switch (detail.status) {
    case "ABANDONED":
      return banner(
        "warn",
        "Not applied",
        paragraph(
          "The rows changed after this write was held, so it cannot apply as shown. The agent has to ask again.",
        ),
      );
    case "APPROVED":
      return banner(
        "info",
        "Approved",
        paragraph(
          signature(request),
          "The write applies when the agent comes back for it. If the agent has stopped waiting, tell it that you approved.",
        ),
        withdrawButton(link, reload),
      );
    case "APPLIED":
      return banner(
        "good",
        "Approved and applied",
        paragraph(signature(request), "You can undo it from the ", element("a", { href: "/#view=runs" }, "inbox"), "."),
      );
    default:
      return refusalBanner(request);
  }
}

/**
 * All that a signature on this hold covers.
 * @param {HoldView} view
 * @param {"h1" | "h2"} level
 */
export function holdReview({ agent, request, detail }, level) {
  const intents = [...new Set(detail.statements.map((statement) => statement.intent))];
  return [
    element(
      "header",
      { class: "stack tight" },
      aside("Agent ", element("strong", {}, agent), " asked ", relativeTime(request.createdAt)),
      element(level, {}, foreign(detail.headline)),
    ),
    facts([
      ["Agent's reason", ...intents.map((intent) => paragraph(foreign(intent)))],
      ["Held because", foreign(detail.whyText)],
    ]),
    detail.unguardedTables.length > 0 &&
      banner(
        "warn",
        "This write also changes tables that Basalt does not guard",
        paragraph("Rows of ", foreign(detail.unguardedTables.join(", ")), " are not shown, signed or recorded."),
      ),
    ...rowDiffs(detail.lines),
    element(
      "section",
      { class: "stack tight" },
      aside("The SQL, as reported by the agent. The database holds the agent to the rows above, not to this text."),
      detail.statements.map(statementBlock),
    ),
  ];
}
