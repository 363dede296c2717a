// @ts-check
// Adding and removing second factors on the account page.

import { attempt, find, post } from "./api.js";
import { create } from "./passkeys.js";
import { Verifier } from "./verifier.js";

const ACCOUNT = "/api/v1/account";
const panel = document.querySelector("[data-verifier]");
const verifier =
  panel instanceof HTMLElement &&
  new Verifier(panel, {
    ask: (proof) => post(`${ACCOUNT}/verify`, proof),
    verified: "Identity verified. Make one change within two minutes.",
  });

/** @type {Record<string, (fields: Record<string, FormDataEntryValue>) => Promise<void>>} */
const actions = {
  async "add-passkey"(fields) {
    // Else the device would be left with a passkey that the server then refuses.
    if (verifier && !(await post(`${ACCOUNT}/verify`)).verified_for_ms) {
      throw new Error("Verify your identity first, above.");
    }
    const created = await create(await post(`${ACCOUNT}/passkeys/options`));
    await change("passkeys", { ...fields, ...created });
  },
  "remove-passkey": (fields) => change("passkeys/remove", fields),
  async "begin-totp"() {
    const { ticket, secret, qr_code } = await post(`${ACCOUNT}/totp/setup`);
    const setup = find(document, "[data-totp-setup]", HTMLElement);
    find(setup, "img", HTMLImageElement).src = qr_code;
    find(setup, "[data-secret]", HTMLElement).textContent = secret;
    find(setup, "[name=ticket]", HTMLInputElement).value = ticket;
    setup.hidden = false;
    find(setup, "[name=code]", HTMLInputElement).focus();
  },
  "add-totp": (fields) => change("totp", fields),
  "remove-totp": () => change("totp/remove", {}),
};

for (const form of document.querySelectorAll("form")) {
  const action = actions[form.dataset.action ?? ""];
  if (!action) continue;
  const status = find(form.closest("section") ?? form, "[role=status]", HTMLElement);
  const submit = attempt(status, () => action(Object.fromEntries(new FormData(form))));
  form.addEventListener("submit", submit);
}

/**
 * @param {string} route
 * @param {object} body
 */
async function change(route, body) {
  await post(`${ACCOUNT}/${route}`, body);
  location.assign("/account");
}
