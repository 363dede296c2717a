// @ts-check
// Signing in with a passkey.

import { attempt, find, post } from "./api.js";
import { sign } from "./passkeys.js";

const panel = find(document, "[data-passkey-sign-in]", HTMLElement);
const signIn = attempt(find(panel, "[role=status]", HTMLElement), async () => {
  await post("/api/v1/session/passkey", await sign(await post("/api/v1/session/passkey/challenge")));
  // The server wrote this field, and only ever as a path on this site.
  location.assign(find(document, 'input[name="next"]', HTMLInputElement).value);
});
find(panel, "button", HTMLButtonElement).addEventListener("click", signIn);
panel.hidden = false;
