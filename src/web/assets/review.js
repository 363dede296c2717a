// @ts-check
// What the review pages add to plain forms. Every decision also works without it.

import { CHOSEN, follow } from "./live.js";

const LOCAL = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });

function showLocalTimes() {
  for (const time of document.querySelectorAll("time")) {
    time.textContent = LOCAL.format(new Date(time.dateTime));
    time.title = time.dateTime;
  }
}

/** Makes the button say what the ticked calls do, such as "delete 2 records". */
function nameEffects() {
  const label = document.querySelector("[data-effects]");
  if (!label || !document.querySelector("input[data-verb]")) return;
  /** @type {NodeListOf<HTMLInputElement>} */
  const ticked = document.querySelectorAll(CHOSEN);
  /** @type {Map<string, number>} */
  const counts = new Map();
  for (const { dataset } of ticked) {
    const effect = `${dataset.verb} # ${dataset.noun}`;
    counts.set(effect, (counts.get(effect) ?? 0) + 1);
  }
  const parts = [...counts].map(([effect, n]) => effect.replace("#", `${n}`) + (n > 1 ? "s" : ""));
  label.textContent = parts.join(" and ") || "send the ticked calls";
}

/** @param {MouseEvent} event */
function tickRoutine({ target }) {
  if (!(target instanceof Element) || target.id !== "tick-routine") return;
  /** @type {NodeListOf<HTMLInputElement>} */
  const boxes = document.querySelectorAll("input[data-routine]:not(:checked)");
  for (const box of boxes) box.click();
}

function offerNotifications() {
  const button = document.getElementById("notify");
  if (!button || !("Notification" in window)) return;
  button.hidden = Notification.permission !== "default";
  button.addEventListener("click", async () => {
    button.hidden = (await Notification.requestPermission()) !== "default";
  });
}

function dress() {
  showLocalTimes();
  nameEffects();
}

document.addEventListener("change", nameEffects);
document.addEventListener("click", tickRoutine);
offerNotifications();
dress();
const live = document.getElementById("live");
if (live) follow(live, dress);
