/** An error from the engine, or a failure to reach it. */
export class Failure extends Error {
  /**
   * @param {string} message
   * @param {number} status The HTTP status, or 0 when no answer came.
   * @param {import("./types.js").ProblemBody} [body]
   */
  constructor(message, status, body) {
    super(message);
    this.status = status;
    this.body = body;
  }

  /** Whether the same request may work later. */
  get isPassing() {
    return this.status === 0 || this.status === 429 || this.status >= 500;
  }
}

// Not a cookie: a browser sends the cookies of localhost to every port, an agent's servers included.
const SESSION_KEY = "basalt.session";

export const session = {
  token: () => localStorage.getItem(SESSION_KEY),
  /** @param {string} token */
  keep: (token) => localStorage.setItem(SESSION_KEY, token),
  forget: () => localStorage.removeItem(SESSION_KEY),
};

/**
 * @param {string} path
 * @param {object} body
 * @returns {Promise<any>}
 */
export async function post(path, body = {}) {
  const headers = new Headers({ "content-type": "application/json" });
  const token = session.token();
  if (token && path.startsWith("inbox/")) headers.set("authorization", `Bearer ${token}`);
  const response = await fetch(`/api/${path}`, { method: "POST", headers, body: JSON.stringify(body) }).catch(() => {
    throw new Failure("The engine does not answer. Check that it is running.", 0);
  });
  if (response.ok) return response.json();
  if (response.headers.get("content-type") !== "application/json") {
    throw new Failure((await response.text()) || `The engine answered ${response.status}.`, response.status);
  }
  const problem = await response.json();
  throw new Failure(problem.message, response.status, problem);
}

/**
 * The id and secret of a link. The secret is in the fragment, which no server log ever sees.
 * @param {string} address
 * @returns {import("./types.js").Link}
 */
export function readLink(address) {
  const url = new URL(address);
  return { id: url.pathname.split("/")[2] ?? "", secret: new URLSearchParams(url.hash.slice(1)).get("s") ?? "" };
}

/** @param {number} milliseconds */
export function pause(milliseconds) {
  return new Promise((resolve) => setTimeout(resolve, milliseconds));
}
