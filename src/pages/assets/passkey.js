// The browser's half of WebAuthn. Binary fields travel as base64url.

/**
 * Asks for a touch over a challenge that the guard built.
 * @param {import("./types.js").Challenge} challenge
 */
export async function signChallenge({ challenge, rpId, allowCredentials, digests, choice }) {
  if (allowCredentials.length === 0) {
    throw new Error(`No passkey is enrolled for ${location.origin}. To add one, run: basalt init --add-passkey`);
  }
  const credential = await prompt(() =>
    navigator.credentials.get({
      publicKey: {
        challenge: decode(challenge),
        rpId,
        allowCredentials: allowCredentials.map((id) => ({ type: "public-key", id: decode(id) })),
        userVerification: "required",
      },
    }),
  );
  const response = /** @type {AuthenticatorAssertionResponse} */ (credential.response);
  return {
    digests,
    choice,
    credentialId: encode(credential.rawId),
    authenticatorData: encode(response.authenticatorData),
    clientDataJson: encode(response.clientDataJSON),
    signature: encode(response.signature),
  };
}

/** @param {any} options WebAuthn's creation options, in their JSON form. */
export async function createPasskey(options) {
  const credential = await prompt(() =>
    navigator.credentials.create({
      publicKey: {
        ...options,
        challenge: decode(options.challenge),
        user: { ...options.user, id: decode(options.user.id) },
        excludeCredentials: (options.excludeCredentials ?? []).map((/** @type {{id: string}} */ known) => ({
          type: "public-key",
          id: decode(known.id),
        })),
      },
    }),
  );
  const response = /** @type {AuthenticatorAttestationResponse} */ (credential.response);
  return {
    id: credential.id,
    rawId: encode(credential.rawId),
    type: credential.type,
    response: {
      attestationObject: encode(response.attestationObject),
      clientDataJSON: encode(response.clientDataJSON),
    },
  };
}

/**
 * A signature as text that a person can carry to the agent.
 * @param {string} prefix
 * @param {object} signed
 */
export function signatureCode(prefix, signed) {
  return prefix + encode(new TextEncoder().encode(JSON.stringify(signed)).buffer);
}

const EXPLANATIONS = new Map([
  ["NotAllowedError", "The passkey prompt was closed, or it timed out. Nothing was signed."],
  ["InvalidStateError", "This device already has a passkey for Basalt."],
]);

/** @param {() => Promise<Credential | null>} ask */
async function prompt(ask) {
  try {
    return /** @type {PublicKeyCredential} */ (await ask());
  } catch (error) {
    const explanation = error instanceof DOMException && EXPLANATIONS.get(error.name);
    throw explanation ? new Error(explanation) : error;
  }
}

/** @param {ArrayBuffer} buffer */
function encode(buffer) {
  const binary = Array.from(new Uint8Array(buffer), (byte) => String.fromCharCode(byte)).join("");
  return btoa(binary).replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "");
}

/** @param {string} text */
function decode(text) {
  return Uint8Array.from(atob(text.replaceAll("-", "+").replaceAll("_", "/")), (character) => character.charCodeAt(0));
}
