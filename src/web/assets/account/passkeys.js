// @ts-check
// WebAuthn, between the browser's buffers and the API's base64url.

/** @typedef {{ticket: string, options: PublicKeyCredentialRequestOptionsJSON}} Challenge */

/**
 * @param {Challenge} challenge
 * @returns {Promise<object>} The answer, as the API takes it.
 */
export async function sign({ ticket, options }) {
  const publicKey = webAuthn().parseRequestOptionsFromJSON(options);
  const { id, response } = toJson(await navigator.credentials.get({ publicKey }));
  const assertion = {
    authenticator_data: response.authenticatorData,
    client_data: response.clientDataJSON,
    signature: response.signature,
  };
  return { ticket, id, user_handle: response.userHandle, assertion };
}

/**
 * @param {PublicKeyCredentialCreationOptionsJSON} options
 * @returns {Promise<{id: string, algorithm: number, public_key: string}>}
 */
export async function create(options) {
  const publicKey = webAuthn().parseCreationOptionsFromJSON(options);
  const { id, response } = toJson(await navigator.credentials.create({ publicKey }));
  if (!response.publicKey) throw new Error("This browser cannot read the passkey's public key.");
  return { id, algorithm: response.publicKeyAlgorithm, public_key: response.publicKey };
}

function webAuthn() {
  if ("parseRequestOptionsFromJSON" in (window.PublicKeyCredential ?? {})) return PublicKeyCredential;
  throw new Error("Passkeys need a current browser, and HTTPS or localhost.");
}

/**
 * @param {Credential | null} credential
 * @returns {{id: string, response: any}}
 */
function toJson(credential) {
  if (credential instanceof PublicKeyCredential) return credential.toJSON();
  throw new Error("No passkey answered. Try again.");
}
