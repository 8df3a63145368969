// Against a scripted server. The repository's tests/clients runs this client against Sendy itself.
import assert from "node:assert/strict";
import { createHmac } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { test } from "node:test";
import { Sendy, verifyWebhook, WebhookError } from "../dist/index.js";

const EMAIL = { from: "hi@example.com", to: "ada@example.org", text: "Hello" };

/** Each answer is a status with a body and headers, "drop" or "hang". The last one repeats. */
async function scripted(t, answers, options) {
  const seen = [];
  const server = createServer(async (request, response) => {
    const body = await text(request);
    const answer = answers[Math.min(seen.length, answers.length - 1)];
    seen.push({ url: request.url, key: request.headers["idempotency-key"], body, at: performance.now() });
    if (answer === "drop") request.socket.destroy();
    else if (answer !== "hang") response.writeHead(answer[0], answer[2]).end(JSON.stringify(answer[1]));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close().closeAllConnections());
  return [new Sendy({ url: `http://127.0.0.1:${server.address().port}/v1/`, apiKey: "key", ...options }), seen];
}

test("a send is retried as it was, and waits for Retry-After", async (t) => {
  const [sendy, seen] = await scripted(t, [[429, {}, { "retry-after": "1" }], "drop", [202, { id: "e" }]]);
  assert.deepEqual(await sendy.send(EMAIL), { id: "e" });
  assert.equal(new Set(seen.map(({ url, key, body }) => url + key + body)).size, 1);
  assert.equal(seen[0].url, "/v1/emails");
  assert.ok(seen.length === 3 && seen[1].at - seen[0].at >= 990);
});

test("a timeout tells the key to try again with", async (t) => {
  const [sendy] = await scripted(t, ["hang"], { retries: 0, timeoutSeconds: 0.05 });
  await assert.rejects(sendy.send(EMAIL), { name: "no_answer", retryable: true, idempotencyKey: /^client\// });
});

test("a refusal, and a change with no key, are not retried", async (t) => {
  const [sendy, seen] = await scripted(t, [[400, { name: "invalid_request", message: "No.", field: "to" }], [503]]);
  await assert.rejects(sendy.send(EMAIL, "k"), { name: "invalid_request", field: "to", status: 400, retryable: false });
  await assert.rejects(sendy.request("POST", "/streams", { body: {} }), { name: "unexpected_answer", status: 503 });
  assert.equal(seen.length, 2);
});

test("bytes go as base64, and what JSON would lose is refused", async (t) => {
  const [sendy, seen] = await scripted(t, [[202, {}]]);
  const content = Buffer.alloc(50_000, "é");
  await sendy.send({ ...EMAIL, attachments: [{ content }], scheduled_at: new Date(0) });
  const sent = JSON.parse(seen[0].body);
  assert.deepEqual(
    [sent.attachments[0].content, sent.scheduled_at],
    [content.toString("base64"), "1970-01-01T00:00:00.000Z"],
  );
  await assert.rejects(sendy.send({ ...EMAIL, scheduled_at: new Date("soon") }), { name: "invalid_request" });
  await assert.rejects(sendy.send(EMAIL, "é"), { name: "invalid_idempotency_key" });
  await assert.rejects(sendy.getJob(".."), { name: "invalid_request" });
  assert.equal(seen.length, 1);
});

test("sendMany goes on after a refusal, and stops in an outage", async (t) => {
  const answers = [[409, { name: "idempotency_conflict", message: "Used." }], [202, {}], "drop"];
  const [sendy, seen] = await scripted(t, answers, { retries: 0 });
  const emails = ["a", undefined, "b", "c", "d"].map((key) => ({ key, email: EMAIL }));
  const results = await sendy.sendMany(emails, { concurrency: 1 });
  assert.deepEqual(
    results.map(({ error }) => error?.name),
    ["idempotency_conflict", "idempotency_key_required", undefined, "no_answer", "no_answer"],
  );
  assert.equal(seen.length, 3);
});

test("a list goes on past an empty page", async (t) => {
  const pages = [
    [[1], "a"],
    [[], "b"],
    [[2], ""],
  ].map(([data, next_cursor]) => [200, { data, next_cursor }]);
  const [sendy, seen] = await scripted(t, pages);
  const items = [];
  for await (const item of sendy.jobs({ status: "failed" })) items.push(item);
  assert.deepEqual([items, seen[2].url], [[1, 2], "/v1/jobs?limit=200&status=failed&cursor=b"]);
});

test("a webhook is taken only with its own body, secret and time", async () => {
  const body = '{"type": "job.bounced", "data": {"recipient": "é"}}';
  const signed = (seconds) => ({
    "Webhook-Id": "1",
    "webhook-timestamp": String(seconds),
    "webhook-signature": `v1,old v1,${createHmac("sha256", "secret").update(`1.${seconds}.${body}`).digest("base64")}`,
  });
  const [now, secret] = [Math.floor(Date.now() / 1000), `whsec_${btoa("secret")}`];
  assert.equal((await verifyWebhook(Buffer.from(body), signed(now), secret)).type, "job.bounced");
  assert.equal((await verifyWebhook(body, new Headers(signed(now)), secret)).data.recipient, "é");
  await assert.rejects(verifyWebhook(`${body} `, signed(now), secret), WebhookError);
  await assert.rejects(verifyWebhook(body, signed(now), btoa("other")), WebhookError);
  await assert.rejects(verifyWebhook(body, signed(now - 400), secret), WebhookError);
  await assert.rejects(verifyWebhook(body, {}, secret), WebhookError);
});
