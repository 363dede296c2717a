// @ts-check
// Step-up for the calls that are ticked in the decision form.

import { find, post } from "./api.js";
import { Verifier } from "./verifier.js";

const form = find(document, "form[data-decision]", HTMLFormElement);
const savedAs = `decision ${location.pathname}`;

const panel = find(document, "[data-verifier]", HTMLElement);
const verifier = new Verifier(panel, {
  ask: (proof) => post(`/api/v1/groups/${form.dataset.group}/verify`, { calls: chosen(), ...proof }),
  verified: "Identity verified for exactly this choice. Approve within two minutes.",
  leaving: save,
});

document.addEventListener("change", ({ target }) => {
  if (target instanceof HTMLInputElement && target.name === "call") {
    verifier.lapse("Your choice of calls changed. Verify again.");
  }
});

restore();
// A step-up outlives the page: the reviewer may be back from the provider, or from a refused form.
if (!panel.closest("[hidden]") && new FormData(form).has("call")) await verifier.refresh();

/** @returns {{id: string, digest: string}[]} */
function chosen() {
  const calls = new FormData(form).getAll("call").map((call) => String(call).split(":"));
  if (calls.length === 0) throw new Error("Tick the calls to approve first.");
  return calls.map(([id, digest]) => ({ id, digest }));
}

/** What the reviewer has entered, each under a key. A tick's key holds the digest that it was for. */
function entries() {
  return [...form.elements]
    .filter((field) => field instanceof HTMLInputElement || field instanceof HTMLTextAreaElement)
    .filter((field) => field.name && field.type !== "hidden")
    .map((field) => {
      const tick = field instanceof HTMLInputElement && ["checkbox", "radio"].includes(field.type);
      return { key: tick ? `${field.name}=${field.value}` : field.name, field, tick: tick && field };
    });
}

function save() {
  const saved = entries().map(({ key, field, tick }) => [key, tick ? tick.checked : field.value]);
  sessionStorage.setItem(savedAs, JSON.stringify(saved));
}

function restore() {
  const saved = new Map(JSON.parse(sessionStorage.getItem(savedAs) ?? "[]"));
  sessionStorage.removeItem(savedAs);
  if (saved.size === 0) return;
  for (const { key, field, tick } of entries()) {
    if (tick) tick.checked = saved.get(key) === true;
    else field.value = saved.get(key) ?? "";
    for (const type of ["input", "change"]) field.dispatchEvent(new Event(type, { bubbles: true }));
  }
}
