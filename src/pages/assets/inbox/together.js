// Several held writes on one page, under one signature that covers exactly those.

import { post, readLink } from "../api.js";
import { holdReview } from "../approval.js";
import { element } from "../dom.js";
import { count } from "../format.js";
import { signChallenge } from "../passkey.js";
import { actionButton, failureSlot } from "../widgets.js";
import { addressOf } from "./route.js";
import { selectedHolds } from "./waiting.js";

export async function togetherView() {
  const inbox = addressOf({ view: "waiting" });
  const links = selectedHolds().map((hold) => readLink(hold.url));
  if (links.length === 0) {
    location.replace(inbox);
    return { title: "Inbox", content: [] };
  }
  const [challenge, ...views] = await Promise.all([
    post("requests/challenge", { links }),
    ...links.map((link) => post("requests/view", { link })),
  ]);
  const slot = failureSlot();
  const approve = actionButton("Approve", "primary", slot, async () => {
    await post("requests/sign", { links, signed: await signChallenge(challenge) });
    location.assign(inbox);
  });
  const writes = count(links.length, "write");
  const buttons = element(
    "div",
    { class: "row" },
    element("p", { class: "muted small" }, `One touch signs the ${writes} on this page, and nothing else.`),
    element("a", { class: "button", href: inbox }, "Cancel"),
    approve,
  );
  return {
    title: `Approve ${writes}`,
    content: [
      element("h1", {}, `Approve ${writes} together`),
      ...views.map((view) => element("article", { class: "stack" }, holdReview(view, "h2"))),
      element("section", { class: "decision stack tight", "aria-label": "Your decision" }, slot, buttons),
    ],
  };
}
