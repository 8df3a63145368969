// Only compiled. These are the types that any client made by openapi-typescript gets.
import type { Job, NewEmail, WebhookEvent } from "../dist/index.js";

export const email: NewEmail = {
  from: "hi@example.com",
  to: "ada@example.org",
  template: { id: "welcome", variables: { name: "Ada", items: [{ price: 1.5 }] } },
};

// @ts-expect-error: a misspelt member
export const misspelt: NewEmail = { from: "hi@example.com", subjekt: "Hi" };

export function describe(event: WebhookEvent, job: Job): string | number | undefined {
  // @ts-expect-error: no such code
  if (job.error?.code === "supressed") return "";
  // @ts-expect-error: no such type
  if (event.type === "job.bounce") return "";
  if (event.type === "job.bounced" && job.error?.code === "recipient_suppressed") return event.data.recipient;
  return event.type === "credits.low" ? event.data.available : undefined;
}
