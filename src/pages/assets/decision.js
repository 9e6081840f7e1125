// The Approve and Reject buttons, and what became of a request.

import { Failure, post } from "./api.js";
import { element, fill, foreign } from "./dom.js";
import { relativeTime } from "./format.js";
import { signChallenge, signatureCode } from "./passkey.js";
import { actionButton, attempt, banner, failureSlot, field, paragraph } from "./widgets.js";

/** @typedef {import("./types.js").Link} Link */
/** @typedef {import("./types.js").SignRequest} SignRequest */

const CODE_PREFIXES = new Map([
  ["HOLD", "basalt-approval.1."],
  ["UNDO", "basalt-revert.1."],
]);

/**
 * Approve signs `challenge`, which came with what is on the screen, and never fetches a newer one.
 * @param {Link} link
 * @param {import("./types.js").View<unknown>} view
 * @param {() => Promise<void>} onDecided
 * @param {boolean} canApprove
 */
export function decisionBar(link, { request, challenge }, onDecided, canApprove = true) {
  if (!challenge) return null;
  const bar = element("section", { class: "decision stack tight", "aria-label": "Your decision" });
  const slot = failureSlot();
  const approve = actionButton("Approve", "primary", slot, async () => {
    const signed = await signChallenge(challenge);
    try {
      await post("requests/sign", { links: [link], signed });
    } catch (error) {
      const prefix = CODE_PREFIXES.get(request.purpose);
      if (!(prefix && error instanceof Failure && error.isPassing)) throw error;
      return fill(bar, undeliveredSignature(signatureCode(prefix, signed)), buttons);
    }
    await onDecided();
  });
  approve.disabled = !canApprove;
  const showButtons = () => fill(bar, slot, buttons);
  const reject = actionButton("Reject", "", slot, () => {
    fill(bar, slot, rejectionForm(link, slot, onDecided, showButtons));
    bar.querySelector("textarea")?.focus();
  });
  const expiry = element(
    "p",
    { class: "muted small" },
    "Nothing has changed yet. Expires ",
    relativeTime(request.expiresAt),
    ".",
  );
  const buttons = element("div", { class: "row" }, expiry, reject, approve);
  showButtons();
  return bar;
}

/** @param {string} code */
function undeliveredSignature(code) {
  const slot = failureSlot();
  const copy = actionButton("Copy code", "compact", slot, async () => {
    await navigator.clipboard.writeText(code);
    copy.textContent = "Copied";
  });
  return banner(
    "warn",
    "You signed, but this page could not deliver the signature",
    paragraph("Try again, or give the agent this code. It works for this one request only."),
    element("pre", {}, code),
    element("div", { class: "row" }, copy),
    slot,
  );
}

/**
 * @param {Link} link
 * @param {HTMLElement} slot
 * @param {() => Promise<void>} onDecided
 * @param {() => void} onCancel
 */
function rejectionForm(link, slot, onDecided, onCancel) {
  const note = element("textarea", { rows: "2", maxlength: "500" });
  const confirm = element("button", { class: "danger" }, "Reject");
  const buttons = element("div", { class: "row apart" }, actionButton("Cancel", "", slot, onCancel), confirm);
  const form = element("form", { class: "stack tight" }, field("Note for the agent (optional)", note), buttons);
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    attempt(confirm, slot, async () => {
      await post("requests/reject", { link, note: note.value.trim() || null });
      await onDecided();
    });
  });
  return form;
}

/**
 * Takes back a signature that has not been used.
 * @param {Link} link
 * @param {() => Promise<void>} onDecided
 */
export function withdrawButton(link, onDecided) {
  const slot = failureSlot();
  const button = actionButton("Withdraw approval", "compact", slot, async () => {
    await post("requests/reject", { link, note: null });
    await onDecided();
  });
  return [element("div", { class: "row" }, button), slot];
}

/** @param {SignRequest} request */
export function signature({ signedAt, signedBy }) {
  if (!signedAt) return [];
  return ["Signed ", relativeTime(signedAt), " with “", foreign(signedBy ?? "a removed key"), "”. "];
}

/**
 * The banner for a request that ended without approval, if it did.
 * @param {SignRequest} request
 */
export function refusalBanner({ status, note, expiresAt }) {
  if (status === "REJECTED") {
    return banner("", "Rejected", paragraph("It will not run.", note && " Your note: ", note && foreign(note)));
  }
  if (status !== "EXPIRED") return null;
  return banner(
    "",
    "Expired",
    paragraph("Its time ran out ", relativeTime(expiresAt), ". The agent has to ask again."),
  );
}
