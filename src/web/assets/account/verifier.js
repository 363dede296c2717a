// @ts-check
// The "Verify identity" panel. It only proves who is present, and never submits anything.

import { attempt, find, tell } from "./api.js";
import { sign } from "./passkeys.js";

/**
 * @typedef {object} Purpose
 * @property {(proof?: object) => Promise<any>} ask Posts to the step-up route.
 * @property {string} verified What to do next.
 * @property {() => void} [leaving] Runs before the browser goes to the identity provider.
 */

export class Verifier {
  /** @type {number | undefined} */
  #expiry;

  /**
   * @param {HTMLElement} panel
   * @param {Purpose} purpose
   */
  constructor(panel, purpose) {
    this.panel = panel;
    this.purpose = purpose;
    this.status = find(panel, "[role=status]", HTMLElement);
    this.password = find(panel, "[data-password]", HTMLInputElement);
    this.code = find(panel, "[data-code]", HTMLInputElement);

    this.#on("start", () => this.#start());
    this.#on("passkey", () => this.#byPasskey());
    this.#on("oidc", () => this.#byProvider());
    const byCode = this.#on("password_and_totp", () => this.#byCode());
    // In a decision form, Enter would otherwise press the form's first button.
    for (const input of [this.password, this.code]) {
      input.addEventListener("keydown", (event) => event.key === "Enter" && byCode(event));
    }
  }

  /** Shows whether the server holds a step-up for the purpose as it now stands. */
  async refresh() {
    await attempt(this.status, async () => {
      const { verified_for_ms } = await this.purpose.ask();
      if (verified_for_ms) this.#verified(verified_for_ms);
    })();
  }

  /** @param {string} why Shown only if there was a step-up to lose. */
  lapse(why) {
    if (this.#expiry === undefined) return;
    clearTimeout(this.#expiry);
    this.#expiry = undefined;
    this.#offer(["start"]);
    tell(this.status, why, "warn");
  }

  /**
   * @param {string} method
   * @param {() => Promise<void>} work
   */
  #on(method, work) {
    const run = attempt(this.status, work);
    const button = find(this.panel, `[data-method="${method}"] button`, HTMLButtonElement);
    button.addEventListener("click", run);
    return run;
  }

  /** @param {string[]} methods */
  #offer(methods) {
    for (const part of this.panel.querySelectorAll("[data-method]")) {
      part.toggleAttribute("hidden", !methods.includes(part.getAttribute("data-method") ?? ""));
    }
  }

  async #start() {
    /** @type {{methods: string[]}} */
    const { methods } = await this.purpose.ask();
    if (methods.length === 0) {
      throw new Error("You have no second factor that will do here. Add one on your account page.");
    }
    if (methods.join() === "passkey") return this.#byPasskey();
    if (methods.join() === "oidc") return this.#byProvider();
    this.#offer(methods);
    find(this.panel, `[data-method="${methods[0]}"] :is(input, button)`, HTMLElement).focus();
  }

  async #byPasskey() {
    const passkey = await sign((await this.purpose.ask()).passkey);
    this.#verified((await this.purpose.ask({ method: "passkey", passkey })).verified_for_ms);
  }

  async #byCode() {
    const proof = { password: this.password.value, code: this.code.value };
    const answer = await this.purpose.ask({ method: "password_and_totp", ...proof });
    this.#verified(answer.verified_for_ms);
  }

  async #byProvider() {
    const { redirect } = await this.purpose.ask({ method: "oidc", return_to: location.pathname });
    this.purpose.leaving?.();
    location.assign(redirect);
  }

  /** @param {number} milliseconds */
  #verified(milliseconds) {
    this.password.value = this.code.value = "";
    this.#offer([]);
    tell(this.status, this.purpose.verified, "good");
    this.status.focus();
    clearTimeout(this.#expiry);
    this.#expiry = window.setTimeout(() => this.lapse("That ran out. Verify again."), milliseconds);
  }
}
