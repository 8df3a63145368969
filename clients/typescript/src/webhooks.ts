import type { WebhookEvent } from "./models.js";

const TOLERANCE_SECONDS = 300;
const SIGNATURE = /^v1,([A-Za-z0-9+/]{43}=)$/;

/** The post is not shown to be Sendy's. Answer it with 401. */
export class WebhookError extends Error {
  override readonly name = "WebhookError";
}

/** Checks a post as Standard Webhooks 1.0 defines. Takes the body exactly as it came, and returns the event. */
export async function verifyWebhook(
  body: string | Uint8Array,
  headers: Headers | Record<string, string | string[] | undefined>,
  secret: string,
): Promise<WebhookEvent> {
  if (typeof body !== "string" && !(body instanceof Uint8Array)) {
    throw new TypeError("Pass the body as text or bytes, before any parsing.");
  }
  const given = headers instanceof Headers ? [...headers] : Object.entries(headers);
  const [id, sentAt, signatures] = ["id", "timestamp", "signature"].map((wanted) =>
    given.find(([name]) => name.toLowerCase() === `webhook-${wanted}`)?.[1]?.toString(),
  );
  if (!id || !sentAt || !signatures) {
    throw new WebhookError("The post lacks webhook-id, webhook-timestamp or webhook-signature.");
  }
  if (!(Math.abs(Date.now() / 1000 - Number(sentAt)) <= TOLERANCE_SECONDS)) {
    throw new WebhookError("The post's time is over five minutes from this machine's.");
  }
  const text = typeof body === "string" ? body : new TextDecoder().decode(body);
  const signed = new TextEncoder().encode(`${id}.${sentAt}.${text}`);
  const keyBytes = fromBase64(secret.trim().replace(/^whsec_/, ""));
  const key = await crypto.subtle.importKey("raw", keyBytes, { name: "HMAC", hash: "SHA-256" }, false, ["verify"]);
  for (const each of signatures.split(" ")) {
    const signature = SIGNATURE.exec(each)?.[1];
    if (signature && (await crypto.subtle.verify("HMAC", key, fromBase64(signature), signed))) return JSON.parse(text);
  }
  throw new WebhookError("No signature matches. Check the secret, and pass the body as it came.");
}

function fromBase64(text: string): Uint8Array<ArrayBuffer> {
  return Uint8Array.from(atob(text), (character) => character.charCodeAt(0));
}
