// The `oidc-provider` library as a company's identity provider.

import { createSign, generateKeyPairSync, randomUUID, type KeyObject } from "node:crypto";
import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";

import Provider from "oidc-provider";

import { serve } from "./lines.js";

type Claims = Record<string, unknown>;
type Login = { sub: string; groups: string[]; acr?: string; seconds_ago?: number };
type Command =
  | { do: "issuer" }
  | { do: "start"; redirect_uri: string }
  | { do: "log_in_as"; login: Login }
  | { do: "misstate"; claims: Claims }
  | { do: "access_token"; sub: string; scope: string; aud: string; groups?: string[]; changed?: Claims };

// The library's advice for production would be taken for replies, or clutter the tests' output.
console.info = console.warn = () => {};

let provider: Provider;
let key: { kid: string; secret: KeyObject };
let login: Login;
let misstated: Claims = {};
let tokenGroups: string[] | undefined;

const server = createServer((request, response) => {
  const ours = request.url?.startsWith("/interaction/");
  void (ours ? interact(request, response) : provider.callback()(request, response));
}).listen(0, "127.0.0.1");
await once(server, "listening");
const issuer = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;

/** Starts with a new signing key, so a second start is a rotation. */
function start(redirectUri: string): void {
  const secret = generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey;
  key = { kid: randomUUID(), secret };
  const client = { client_secret: "a secret: 100% + more", redirect_uris: [redirectUri] };
  provider = new Provider(issuer, {
    clients: ["countersign", "desktop"].map((client_id) => ({ client_id, ...client, require_auth_time: true })),
    jwks: { keys: [{ ...secret.export({ format: "jwk" }), kid: key.kid }] },
    cookies: { keys: [randomUUID()] },
    acrValues: ["password", "mfa"],
    claims: { openid: ["sub", "acr"], profile: ["groups"], email: ["email"] },
    conformIdTokenClaims: false,
    features: { devInteractions: { enabled: false } },
    ttl: { AccessToken: 600, Grant: 3600, IdToken: 600, Interaction: 600, Session: 3600 },
    extraTokenClaims: () => ({ groups: tokenGroups }),
    findAccount: (_, sub) => ({
      accountId: sub,
      claims: () => ({ sub, email: `${sub}@example.com`, groups: login.groups }),
    }),
  });
  provider.use(async (context, next) => {
    await next();
    const body = context.body as { id_token?: string } | undefined;
    if (body?.id_token) body.id_token = changed(body.id_token, misstated);
  });
}

/** Stands in for the person at the provider's login and consent pages. */
async function interact(request: IncomingMessage, response: ServerResponse): Promise<void> {
  const { params } = await provider.interactionDetails(request, response);
  const grant = new provider.Grant({ accountId: login.sub, clientId: String(params.client_id) });
  grant.addOIDCScope(String(params.scope));
  const ts = Math.floor(Date.now() / 1000) - (login.seconds_ago ?? 0);
  await provider.interactionFinished(request, response, {
    login: { accountId: login.sub, acr: login.acr, ts },
    consent: { grantId: await grant.save() },
  });
}

/** The token with other claims, properly signed: what a confused provider might issue. */
function changed(token: string, claims: Claims): string {
  if (Object.keys(claims).length === 0) return token;
  const [header, payload] = token.split(".");
  const all = { ...JSON.parse(Buffer.from(payload, "base64url").toString()), ...claims };
  const signed = `${header}.${Buffer.from(JSON.stringify(all)).toString("base64url")}`;
  return `${signed}.${createSign("sha256").update(signed).sign(key.secret, "base64url")}`;
}

async function accessToken(accountId: string, scope: string, audience: string): Promise<string> {
  const client = await provider.Client.find("desktop");
  if (!client) throw new Error("the provider has not started");
  const resourceServer = new provider.ResourceServer(audience, { scope, audience, accessTokenFormat: "jwt" });
  const grant = { grantId: randomUUID(), gty: "authorization_code" };
  return new provider.AccessToken({ accountId, client, scope, resourceServer, ...grant }).save();
}

async function handle(command: Command): Promise<unknown> {
  switch (command.do) {
    case "issuer":
      return issuer;
    case "start":
      return start(command.redirect_uri);
    case "log_in_as":
      return void (login = command.login);
    case "misstate":
      return void (misstated = command.claims);
    case "access_token":
      tokenGroups = command.groups;
      return changed(await accessToken(command.sub, command.scope, command.aud), command.changed ?? {});
  }
}

await serve(handle, async () => void server.close());
