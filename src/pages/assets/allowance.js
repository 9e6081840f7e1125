// The page that permits one big job.

import { decisionBar, refusalBanner, signature, withdrawButton } from "./decision.js";
import { element, foreign, showPage } from "./dom.js";
import { count, exactTime, relativeTime } from "./format.js";
import { aside, banner, facts, paragraph } from "./widgets.js";

/**
 * @param {import("./types.js").View<import("./types.js").Allowance>} view
 * @param {import("./types.js").Link} link
 * @param {() => Promise<void>} reload
 */
export function showAllowance(view, link, reload) {
  const { agent, request, detail } = view;
  showPage(
    "Allowance",
    detail.status === "APPROVED" &&
      banner("good", "Approved", paragraph(signature(request), "The job can go ahead."), withdrawButton(link, reload)),
    detail.status === "ENDED" && request.status !== "REJECTED"
      ? banner("", "Ended", paragraph(signature(request), "The job is over, and this allowance with it."))
      : refusalBanner(request),
    element(
      "header",
      { class: "stack tight" },
      aside("Agent ", element("strong", {}, agent), " asked ", relativeTime(request.createdAt)),
      element("h1", {}, `Let one run change up to ${count(detail.maxRows, "row")} without asking again`),
    ),
    facts([
      ["Agent's reason", foreign(detail.intent)],
      ["Tables", element("code", {}, foreign(detail.tables.join(", ")))],
      ["Valid until", `The job ends, or ${exactTime(detail.expiresAt)} at the latest`],
      detail.usedRows > 0 && ["Used", count(detail.usedRows, "row")],
    ]),
    detail.status === "PENDING" &&
      banner(
        "warn",
        "You will not see the rows first",
        paragraph(
          "Within these bounds the run can insert, update and delete without a hold. Every change is still recorded, and you can undo the run.",
        ),
      ),
    detail.status === "PENDING" && decisionBar(link, view, reload),
  );
}
