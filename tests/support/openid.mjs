// A certified OpenID provider, with a login page that takes anyone's word. Its arguments: a port, and redirect URIs.
import { createPrivateKey, generateKeyPairSync, sign } from "node:crypto";
import { text } from "node:stream/consumers";
import Provider from "oidc-provider";

const [port, ...redirect_uris] = process.argv.slice(2);
const jwk = generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey.export({ format: "jwk" });
const provider = new Provider(`http://127.0.0.1:${port}`, {
  clients: [{ client_id: "sendy", client_secret: "a-client-secret", redirect_uris }],
  jwks: { keys: [jwk] },
  cookies: { keys: ["a cookie key"] },
  claims: { email: ["email", "email_verified"] },
  pkce: { required: () => true },
  features: { devInteractions: { enabled: false } },
  findAccount: (_, sub) => ({
    accountId: sub,
    claims: () => ({ sub, email: sub, email_verified: !sub.startsWith("unverified") }),
  }),
});

// What a test has asked for: `down`, or `claims` to put in ID tokens.
let trouble = {};

function withClaims(token, claims) {
  const [header, payload] = token.split(".");
  const changed = { ...JSON.parse(Buffer.from(payload, "base64url")), ...claims };
  const signed = `${header}.${Buffer.from(JSON.stringify(changed)).toString("base64url")}`;
  const key = createPrivateKey({ key: jwk, format: "jwk" });
  return `${signed}.${sign("sha256", Buffer.from(signed), key).toString("base64url")}`;
}

async function logIn(ctx) {
  const accountId = new URLSearchParams(await text(ctx.req)).get("sub");
  const grant = new provider.Grant({ accountId, clientId: "sendy" });
  grant.addOIDCScope("openid email");
  const result = { login: { accountId }, consent: { grantId: await grant.save() } };
  ctx.status = 303;
  ctx.redirect(await provider.interactionResult(ctx.req, ctx.res, result));
}

provider.use(async (ctx, next) => {
  if (ctx.path === "/trouble") {
    ctx.body = trouble = JSON.parse(await text(ctx.req));
  } else if (trouble.down) {
    ctx.status = 503;
  } else if (!ctx.path.startsWith("/interaction/")) {
    await next();
    if (trouble.claims && ctx.body?.id_token) ctx.body.id_token = withClaims(ctx.body.id_token, trouble.claims);
  } else if (ctx.method === "POST") {
    await logIn(ctx);
  } else {
    ctx.body = '<!doctype html><form method="post"><input name="sub"><button>Authorize</button></form>';
  }
});
provider.listen(Number(port), "127.0.0.1");
