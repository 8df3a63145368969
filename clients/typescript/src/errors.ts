import type { ErrorName, Schemas } from "./models.js";

/** Go by `name`. Beside the API's names, `no_answer` is a network fault, and `unexpected_answer` is not Sendy's. */
export class SendyError extends Error {
  field?: string;
  /** Each bad email of a batch. */
  errors: NonNullable<Schemas["Error"]["errors"]> = [];
  retryAfterSeconds?: number;
  idempotencyKey?: string;

  constructor(
    override readonly name: ErrorName,
    message: string,
    readonly status?: number,
    options?: ErrorOptions,
  ) {
    super(message, options);
  }

  /** If so, a send may or may not be queued. Repeat it later under `idempotencyKey`. */
  get retryable(): boolean {
    return this.name === "no_answer" || this.status === 408 || this.status === 429 || (this.status ?? 0) >= 500;
  }
}

/** The body of a success. Throws for anything else. */
export function read(response: Response, text: string): unknown {
  const body = asObject(text);
  if (body && response.ok) return body;
  const error =
    body?.name && body.message
      ? new SendyError(body.name, body.message, response.status)
      : new SendyError("unexpected_answer", `The answer (${response.status}) is not Sendy's.`, response.status);
  const asked = response.headers.get("retry-after") ?? "";
  error.retryAfterSeconds = /^\d+$/.test(asked) ? Number(asked) : undefined;
  error.field = body?.field;
  error.errors = body?.errors ?? [];
  throw error;
}

function asObject(text: string): Partial<Schemas["Error"]> | null {
  try {
    const body = JSON.parse(text);
    return typeof body === "object" ? body : null;
  } catch {
    return null;
  }
}
