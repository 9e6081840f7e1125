// The inbox keeps its place in the fragment, so that a searched key reaches no server log.

/** @param {Record<string, string>} place */
export function addressOf(place) {
  return `/#${new URLSearchParams(place)}`;
}

export function currentPlace() {
  return new URLSearchParams(location.hash.slice(1));
}

/**
 * A view draws into nodes of its own, and the shell shows them if the person is still there.
 * @typedef {{title: string, content: import("../dom.js").Child[]}} InboxView
 */
