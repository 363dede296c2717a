// @ts-check
// Keeps the page current, and never changes what someone is in the middle of deciding on.

import { morph } from "./morph.js";

export const CHOSEN = "input[name=call]:is(:checked, [type=hidden])";
const RETRY_MS = 5000;

/**
 * @param {HTMLElement} live The element that names the page's stream, address and mark.
 * @param {() => void} updated
 */
export function follow(live, updated) {
  const { stream = "", source = "" } = live.dataset;
  let mark = live.dataset.mark;
  let fetching = false;
  /** @type {Document | undefined} */
  let held;
  /** @type {EventSource | undefined} */
  let events;

  /** @param {Document} fresh */
  function show(fresh) {
    const [shown, main] = [document.querySelector("main"), fresh.querySelector("main")];
    if (shown && main) morph(shown, main);
    document.title = fresh.title;
    reveal("held", false);
    updated();
  }

  async function refresh() {
    if (fetching) return;
    fetching = true;
    const sought = mark;
    const fresh = await fetchPage(source);
    fetching = false;
    reveal("offline", !fresh);
    if (!fresh) return void setTimeout(refresh, RETRY_MS);
    held = fresh;
    if (disturbs(fresh)) reveal("held", true);
    else show(fresh);
    if (mark !== sought) await refresh();
  }

  // A browser has few connections to one host, so a tab out of sight gives its own back.
  function connect() {
    if (document.hidden && !(document.getElementById("notify") && mayNotify())) {
      return events?.close();
    }
    if (events && events.readyState !== EventSource.CLOSED) return;
    events = new EventSource(stream);
    events.addEventListener("open", () => reveal("offline", false));
    events.addEventListener("error", () => reveal("offline", true));
    events.addEventListener("message", ({ data }) => {
      /** @type {{ mark: string, arrived: string[] }} */
      const news = JSON.parse(data);
      news.arrived.forEach(notify);
      if (news.mark === mark) return;
      mark = news.mark;
      void refresh();
    });
  }

  document.querySelector("#held button")?.addEventListener("click", () => held && show(held));
  document.addEventListener("visibilitychange", connect);
  addEventListener("pagehide", () => events?.close());
  addEventListener("pageshow", connect);
  connect();
}

/**
 * @param {string} address
 * @returns {Promise<Document | undefined>}
 */
async function fetchPage(address) {
  const response = await fetch(address).catch(() => undefined);
  if (!response?.ok || response.redirected) return undefined;
  const text = await response.text().catch(() => undefined);
  return text === undefined ? text : new DOMParser().parseFromString(text, "text/html");
}

/**
 * Whether the newer page has another version of a chosen call, lacks a ticked one, or has no
 * place for text that was typed.
 * @param {Document} fresh
 * @returns {boolean}
 */
function disturbs(fresh) {
  /** @type {NodeListOf<HTMLInputElement>} */
  const chosen = document.querySelectorAll(CHOSEN);
  /** @type {NodeListOf<HTMLInputElement | HTMLTextAreaElement>} */
  const typed = document.querySelectorAll("#reason, input[name^=typed-]");
  const isGone = (/** @type {Element} */ field) => !fresh.getElementById(field.id);
  const hasMoved = (/** @type {HTMLInputElement} */ call) =>
    call.checked || fresh.querySelector("input[name=call]") !== null;
  return (
    [...chosen].some((call) => isGone(call) && hasMoved(call)) ||
    [...typed].some((field) => field.value !== "" && isGone(field))
  );
}

/**
 * @param {string} id
 * @param {boolean} shown
 */
function reveal(id, shown) {
  document.getElementById(id)?.toggleAttribute("hidden", !shown);
}

/** @returns {boolean} */
function mayNotify() {
  return "Notification" in window && Notification.permission === "granted";
}

/**
 * It holds a link and nothing of the request, since it may show on a locked screen.
 * @param {string} group
 */
function notify(group) {
  if (!mayNotify()) return;
  const notice = new Notification("Countersign", { body: "A proposal waits for you.", tag: group });
  notice.addEventListener("click", () => open(`/groups/${group}`));
}
