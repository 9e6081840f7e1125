// Sign-in, navigation, and the choice of view.

import { Failure, post, session } from "../api.js";
import { element, landmark, showPage } from "../dom.js";
import { signChallenge } from "../passkey.js";
import { actionButton, failureBanner, failureSlot, paragraph, showCard } from "../widgets.js";
import { addressOf, currentPlace } from "./route.js";
import { runView } from "./run.js";
import { runsView } from "./runs.js";
import { searchView } from "./search.js";
import { togetherView } from "./together.js";
import { waitingCount, waitingView, watchWaiting } from "./waiting.js";

/** @typedef {(place: URLSearchParams, agents: string[]) => Promise<import("./route.js").InboxView>} Loader */

/** @type {Map<string, {tab: string, load: Loader}>} */
const VIEWS = new Map([
  ["waiting", { tab: "waiting", load: waitingView }],
  ["together", { tab: "waiting", load: togetherView }],
  ["runs", { tab: "runs", load: runsView }],
  ["run", { tab: "runs", load: runView }],
  ["search", { tab: "search", load: searchView }],
]);

export async function show() {
  if (!session.token()) return showSignIn();
  try {
    /** @type {{agents: string[], keyLabel: string}} */
    const { agents, keyLabel } = await post("inbox/session");
    const tabs = showNavigation(keyLabel);
    addEventListener("hashchange", () => showView(agents, tabs));
    await Promise.all([showView(agents, tabs), watchWaiting()]);
  } catch (error) {
    if (!(error instanceof Failure && error.status === 401)) throw error;
    session.forget();
    location.reload();
  }
}

function showSignIn() {
  const slot = failureSlot();
  const button = actionButton("Sign in with passkey", "primary", slot, async () => {
    const { ids, ...challenge } = await post("sign-in/begin");
    const { token } = await post("sign-in/finish", { ids, signed: await signChallenge(challenge) });
    session.keep(token);
    location.reload();
  });
  showCard(
    "Sign in",
    paragraph("See what waits for your approval, what your agents did, and undo any of it."),
    slot,
    button,
  );
}

/** @param {string} keyLabel */
function showNavigation(keyLabel) {
  const tabs = new Map([
    ["waiting", element("a", { href: addressOf({ view: "waiting" }) }, "Waiting", waitingCount)],
    ["runs", element("a", { href: addressOf({ view: "runs" }) }, "Runs")],
    ["search", element("a", { href: addressOf({ view: "search" }) }, "Row history")],
  ]);
  const signOut = actionButton("Sign out", "link", landmark("main"), async () => {
    await post("inbox/sign-out").finally(session.forget);
    location.reload();
  });
  signOut.title = `Signed in with ${keyLabel}`;
  landmark("header").append(
    element("nav", { "aria-label": "Inbox" }, [...tabs.values()]),
    element("div", { class: "row account" }, signOut),
  );
  return tabs;
}

/**
 * @param {string[]} agents
 * @param {Map<string, HTMLElement>} tabs
 */
async function showView(agents, tabs) {
  const address = location.hash;
  const place = currentPlace();
  const { tab, load } = VIEWS.get(place.get("view") ?? "") ?? { tab: "waiting", load: waitingView };
  for (const [name, link] of tabs) link.ariaCurrent = name === tab ? "page" : null;
  const view = await load(place, agents).catch((error) => ({ title: "Inbox", content: [failureBanner(error)] }));
  if (address === location.hash) showPage(view.title, view.content);
}
