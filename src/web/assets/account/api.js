// @ts-check
// What the account scripts share: calls to the API, and telling the person how they went.

/**
 * @param {string} path
 * @param {object} [body]
 * @returns {Promise<any>} The answer. A refusal is thrown, with its sentence as the message.
 */
export async function post(path, body = {}) {
  const token = find(document, 'meta[name="csrf-token"]', HTMLMetaElement).content;
  const response = await fetch(path, {
    method: "POST",
    headers: { "Content-Type": "application/json", "X-CSRF-Token": token },
    body: JSON.stringify(body),
  });
  const answer = await response.json().catch(() => ({}));
  if (!response.ok) throw new Error(answer.detail ?? `The server answered ${response.status}.`);
  return answer;
}

/**
 * @template {Element} T
 * @param {ParentNode} root
 * @param {string} selector
 * @param {new () => T} kind
 * @returns {T}
 */
export function find(root, selector, kind) {
  const found = root.querySelector(selector);
  if (found instanceof kind) return found;
  throw new Error(`The page has no ${selector}.`);
}

/**
 * @param {HTMLElement} status A live region.
 * @param {string} text
 * @param {"good" | "warn" | "bad"} [tone]
 */
export function tell(status, text, tone) {
  status.textContent = text;
  status.className = tone ? `notice ${tone}` : "";
}

/**
 * A handler that runs the work one at a time, and shows why it failed.
 * @param {HTMLElement} status
 * @param {() => Promise<void>} work
 * @returns {(event?: Event) => Promise<void>}
 */
export function attempt(status, work) {
  let running = false;
  return async (event) => {
    event?.preventDefault();
    if (running) return;
    running = true;
    tell(status, "");
    try {
      await work();
    } catch (error) {
      const declined = error instanceof DOMException && error.name === "NotAllowedError";
      const message = error instanceof Error ? error.message : String(error);
      tell(status, declined ? "No passkey answered. Try again." : message, "bad");
    } finally {
      running = false;
    }
  };
}
