import { read, SendyError } from "./errors.js";

const FIRST_PAUSE_SECONDS = 0.5;
const MAX_PAUSE_SECONDS = 30;
const MAX_RETRY_AFTER_SECONDS = 300;

/** Makes a request, and again after no answer, a 429 or a 5xx. Allow retries only where twice is the same as once. */
export async function call(url: URL, request: RequestInit, retries: number, timeoutSeconds: number): Promise<unknown> {
  for (let tried = 0; ; tried++) {
    try {
      const response = await fetch(url, {
        ...request,
        redirect: "manual",
        signal: AbortSignal.timeout(Math.ceil(timeoutSeconds * 1000)),
      });
      return read(response, await response.text());
    } catch (cause) {
      const error = cause instanceof SendyError ? cause : noAnswer(cause);
      error.idempotencyKey = new Headers(request.headers).get("idempotency-key") ?? undefined;
      if (tried >= retries || !error.retryable) throw error;
      // Spread out, so that the callers whom one outage hit do not all come back together.
      const pause = Math.min(FIRST_PAUSE_SECONDS * 2 ** tried, MAX_PAUSE_SECONDS) * (0.5 + Math.random() / 2);
      const asked = Math.min(error.retryAfterSeconds ?? 0, MAX_RETRY_AFTER_SECONDS);
      await new Promise((resolve) => setTimeout(resolve, 1000 * Math.max(pause, asked)));
    }
  }
}

function noAnswer(cause: unknown): SendyError {
  // `fetch` says only that it failed, and keeps the reason inside.
  return new SendyError("no_answer", String((cause as Error).cause ?? cause), undefined, { cause });
}
