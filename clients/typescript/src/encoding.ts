import { SendyError } from "./errors.js";

const CHUNK_BYTES = 3 * 4096; // whole groups of base64, and few enough to be one call's arguments

export function base64(bytes: Uint8Array): string {
  let text = "";
  for (let at = 0; at < bytes.length; at += CHUNK_BYTES) {
    text += btoa(String.fromCharCode(...bytes.subarray(at, at + CHUNK_BYTES)));
  }
  return text;
}

export function json(body: unknown): string {
  try {
    return JSON.stringify(body, function (this: Record<string, unknown>, name, value) {
      const given = this[name]; // `value` has been through `toJSON`
      if (given instanceof Uint8Array) return base64(given);
      // JSON would have `null`, and an email with no time is sent at once.
      if (given instanceof Date && value === null) throw new RangeError(`\`${name}\` is not a valid date.`);
      if (typeof value === "number" && !Number.isFinite(value)) throw new RangeError(`\`${name}\` is ${value}.`);
      return typeof value === "bigint" ? String(value) : value;
    });
  } catch (cause) {
    throw new SendyError("invalid_request", (cause as Error).message, undefined, { cause });
  }
}

/** An id as one step of a path. No escape keeps `..` from naming another route. */
export function segment(id: string): string {
  if (/^\.{0,2}$/.test(id)) throw new SendyError("invalid_request", `"${id}" is not an id.`);
  return encodeURIComponent(id);
}
