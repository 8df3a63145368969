export { type Options, type Result, Sendy } from "./client.js";
export { SendyError } from "./errors.js";
export type * from "./models.js";
export { verifyWebhook, WebhookError } from "./webhooks.js";
