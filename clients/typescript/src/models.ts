// `npm run schema` writes schema.ts from the OpenAPI document.
import type { components, operations } from "./schema.js";

export type Schemas = components["schemas"];
export type Email = Schemas["Email"];
export type Job = Schemas["Job"];
export type WebhookEvent = Schemas["WebhookEvent"];
export type ErrorName = Schemas["Error"]["name"] | "no_answer" | "unexpected_answer";
export type Query<Name extends keyof operations> = NonNullable<operations[Name]["parameters"]["query"]>;

export type Attachment = Omit<Schemas["AttachmentInput"], "content"> & {
  /** The file's bytes, or text in base64. */
  content: Uint8Array | string;
};

export type NewEmail = Omit<Schemas["SendEmailRequest"], "attachments" | "scheduled_at" | "expires_at"> & {
  attachments?: Attachment[];
  scheduled_at?: Date | string;
  expires_at?: Date | string;
};
