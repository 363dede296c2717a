// An official TypeScript MCP client, given only a URL. Its first line is the page to open.

import { once } from "node:events";
import { createServer, type IncomingMessage } from "node:http";
import type { AddressInfo } from "node:net";

import { serve } from "./lines.js";

type Call = { name: string; arguments: Record<string, unknown> };

interface Attempt {
  client: { callTool(call: Call): Promise<unknown>; close(): Promise<void> };
  connect(): Promise<string | undefined>;
  finish(callback: URLSearchParams): Promise<void>;
}

const [library, url] = [process.argv[2], new URL(process.argv[3])];
const identity = { name: "countersign-tests", version: "1" };
const say = (ok: unknown): void => console.log(JSON.stringify({ ok }));

const listener = createServer((_, response) => response.end("Connected")).listen(0, "127.0.0.1");
await once(listener, "listening");
const redirectUrl = `http://127.0.0.1:${(listener.address() as AddressInfo).port}/callback`;

// Each library gets back whatever it saved, in its own types.
const saved: Record<string, never> = {};
const save = (name: string) => (value: unknown) => void (saved[name] = value as never);
const authProvider = {
  redirectUrl,
  clientMetadata: { client_name: "Test client", redirect_uris: [redirectUrl] },
  clientInformation: () => saved.client,
  saveClientInformation: save("client"),
  tokens: () => saved.tokens,
  saveTokens: save("tokens"),
  codeVerifier: () => saved.verifier,
  saveCodeVerifier: save("verifier"),
  discoveryState: () => saved.discovery,
  saveDiscoveryState: save("discovery"),
  redirectToAuthorization: say,
};

async function prepare(): Promise<Attempt> {
  if (library === "sdk") {
    const sdk = await import("@modelcontextprotocol/sdk/client/index.js");
    const http = await import("@modelcontextprotocol/sdk/client/streamableHttp.js");
    const transport = new http.StreamableHTTPClientTransport(url, { authProvider });
    const client = new sdk.Client(identity);
    return {
      client,
      connect: () => client.connect(transport).then(() => transport.protocolVersion),
      finish: (callback) => transport.finishAuth(callback.get("code") ?? ""),
    };
  }
  const sdk = await import("@modelcontextprotocol/client");
  const transport = new sdk.StreamableHTTPClientTransport(url, { authProvider });
  const client = new sdk.Client(identity, { versionNegotiation: { mode: "auto" } });
  return {
    client,
    connect: () => client.connect(transport).then(() => client.getNegotiatedProtocolVersion()),
    finish: (callback) => transport.finishAuth(callback),
  };
}

const calledBack = once(listener, "request") as Promise<[IncomingMessage]>;
const first = await prepare();
await first.connect().catch((error: unknown) => {
  // Sending the person to the browser ends the first attempt, and is the only reason that may.
  if (!saved.verifier) throw error;
});
const [callback] = await calledBack;
await first.finish(new URL(callback.url ?? "", redirectUrl).searchParams);

const { client, connect } = await prepare();
say(await connect());
await serve(
  (call: Call) => client.callTool(call),
  () => client.close(),
);
