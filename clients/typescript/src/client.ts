import { json, segment } from "./encoding.js";
import { SendyError } from "./errors.js";
import type { Email, Job, NewEmail, Query, Schemas } from "./models.js";
import { call } from "./retrying.js";

const PAGE_SIZE = 200;

export interface Options {
  /** The default is SENDY_API_URL. */
  url?: string;
  /** The default is SENDY_API_KEY. */
  apiKey?: string;
  /** The default is 10, which is about two minutes of pauses. */
  retries?: number;
  /** For one try. The default is 60, longer than Sendy takes to give up. */
  timeoutSeconds?: number;
}

interface Call {
  body?: unknown;
  query?: object;
  key?: string;
  /** Says that making the request twice is the same as making it once. */
  retry?: boolean;
}

/** What became of one email of `sendMany`. */
export type Result =
  { key: string; email: Email; error?: undefined } | { key: string; email?: undefined; error: SendyError };

export class Sendy {
  readonly #root: string;
  readonly #apiKey: string;
  readonly #retries: number;
  readonly #timeoutSeconds: number;

  constructor({ url, apiKey, retries = 10, timeoutSeconds = 60 }: Options = {}) {
    this.#root = `${setting(url, "url", "SENDY_API_URL").replace(/(\/v1)?\/*$/, "")}/v1`;
    if (!/^https?:\/\//i.test(this.#root)) throw new TypeError("Sendy's URL must begin with http:// or https://.");
    this.#apiKey = setting(apiKey, "apiKey", "SENDY_API_KEY");
    this.#retries = retries;
    this.#timeoutSeconds = timeoutSeconds;
  }

  /** Give a `key` that names the occasion, such as `receipt/1042`. A made-up one covers only this call. */
  send(email: NewEmail, key: string = newKey()): Promise<Email> {
    return this.request("POST", "/emails", { body: email, key });
  }

  /** Up to 100 under one key, all or none. */
  async sendBatch(emails: NewEmail[], key: string = newKey()): Promise<Email[]> {
    return (await this.request<Schemas["EmailList"]>("POST", "/emails/batch", { body: emails, key })).data;
  }

  /** Sends each email under its own key, so a rerun mails nobody twice. Results are in the order given. */
  async sendMany(emails: Iterable<{ key: string; email: NewEmail }>, { concurrency = 8 } = {}): Promise<Result[]> {
    if (!(concurrency >= 1)) throw new RangeError("`concurrency` must be 1 or more.");
    const waiting = [...emails].entries();
    const results: Result[] = [];
    let outage: SendyError | undefined;
    const sendOne = async (key: string, email: NewEmail): Promise<Result> => {
      // `send` would make one up, and a rerun would mail this person again.
      if (typeof key !== "string") {
        return { key, error: new SendyError("idempotency_key_required", "Each email needs a key, which is text.") };
      }
      if (outage) return { key, error: untried(outage, key) };
      try {
        return { key, email: await this.send(email, key) };
      } catch (error) {
        if (!(error instanceof SendyError)) throw error;
        // An outage that outlasted one email's retries would cost as long again for each of the others.
        if (error.retryable && error.status !== 429) outage ??= error;
        return { key, error };
      }
    };
    const work = async () => {
      for (const [index, { key, email }] of waiting) results[index] = await sendOne(key, email);
    };
    await Promise.all(Array.from({ length: concurrency }, work));
    return results;
  }

  async getEmail(id: string): Promise<Email> {
    return this.request("GET", `/emails/${segment(id)}`);
  }

  async cancelEmail(id: string): Promise<Email> {
    return this.request("POST", `/emails/${segment(id)}/cancel`, { retry: true });
  }

  async getJob(id: string): Promise<Job> {
    return this.request("GET", `/jobs/${segment(id)}`);
  }

  getCredits(): Promise<Schemas["Credits"]> {
    return this.request("GET", "/credits");
  }

  emails(filters?: Query<"ListEmails">): AsyncGenerator<Email> {
    return this.every("/emails", filters);
  }

  jobs(filters?: Query<"ListJobs">): AsyncGenerator<Job> {
    return this.every("/jobs", filters);
  }

  jobEvents(id: string): AsyncGenerator<Schemas["TimelineEntry"]> {
    return this.every(`/jobs/${segment(id)}/events`);
  }

  suppressions(filters?: Query<"ListSuppressions">): AsyncGenerator<Schemas["Suppression"]> {
    return this.every("/suppressions", filters);
  }

  stats(filters?: Query<"ListStats">): AsyncGenerator<Schemas["DailyStats"]> {
    return this.every("/stats", filters);
  }

  /** The items of any list. Each page is fetched when it is reached. */
  async *every<Item>(path: string, filters: object = {}): AsyncGenerator<Item> {
    let query: object = { limit: PAGE_SIZE, ...filters };
    for (;;) {
      const page = await this.request<{ data: Item[]; next_cursor?: string }>("GET", path, { query });
      yield* page.data;
      if (!page.next_cursor) return;
      query = { ...query, cursor: page.next_cursor };
    }
  }

  /** Any route below `/v1`. It is retried if it is a GET, has a `key`, or has `retry`. */
  async request<Reply>(method: string, path: string, { body, query = {}, key, retry }: Call = {}): Promise<Reply> {
    const url = new URL(this.#root + path);
    for (const [name, value] of Object.entries(query)) {
      if (value != null) url.searchParams.set(name, value instanceof Date ? value.toISOString() : String(value));
    }
    const headers: Record<string, string> = { authorization: `Bearer ${this.#apiKey}` };
    if (body !== undefined) headers["content-type"] = "application/json";
    if (key !== undefined) {
      if (typeof key !== "string" || !/^[ -~]{1,256}$/.test(key.trim())) {
        throw new SendyError("invalid_idempotency_key", "A key must be 1 to 256 printable ASCII characters.");
      }
      headers["idempotency-key"] = key.trim();
    }
    const request = { method: method.toUpperCase(), headers, body: body === undefined ? undefined : json(body) };
    const safe = retry || key !== undefined || request.method === "GET";
    return (await call(url, request, safe ? this.#retries : 0, this.#timeoutSeconds)) as Reply;
  }
}

function setting(given: string | undefined, name: string, variable: string): string {
  const { process } = globalThis as { process?: { env: Record<string, string | undefined> } };
  const value = (given ?? process?.env[variable] ?? "").trim();
  if (!/^[ -~]+$/.test(value)) throw new TypeError(`Give \`${name}\` or set ${variable}, as one line of ASCII.`);
  return value;
}

function newKey(): string {
  return `client/${crypto.randomUUID()}`;
}

function untried(outage: SendyError, key: string): SendyError {
  const error = new SendyError(outage.name, `Not tried, since an earlier email got: ${outage.message}`, outage.status);
  error.idempotencyKey = key;
  return error;
}
