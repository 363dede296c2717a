// An official TypeScript MCP client, given only a URL. `begin` answers with the page to open.

import { once } from "node:events";
import { createServer, type IncomingMessage } from "node:http";
import type { AddressInfo } from "node:net";

import { serve } from "./lines.js";

type Call = { name: string; arguments: Record<string, unknown> };
type Command = { do: "begin"; url: string } | { do: "finish" } | { do: "call"; call: Call };

interface Attempt {
  client: { callTool(call: Call): Promise<unknown>; close(): Promise<void> };
  connect(): Promise<string | undefined>;
  finish(callback: URLSearchParams): Promise<void>;
}

const identity = { name: "countersign-tests", version: "1" };
let url: URL;
let attempt: Attempt;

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
  redirectToAuthorization: save("page"),
};

async function prepare(): Promise<Attempt> {
  if (process.argv[2] === "sdk") {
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

async function begin(): Promise<string> {
  attempt = await prepare();
  await attempt.connect().catch((error: unknown) => {
    // Sending the person to the browser ends the first attempt, and is the only reason that may.
    if (!saved.page) throw error;
  });
  return saved.page;
}

async function finish(): Promise<string | undefined> {
  const [callback] = await calledBack;
  await attempt.finish(new URL(callback.url ?? "", redirectUrl).searchParams);
  attempt = await prepare();
  return attempt.connect();
}

async function handle(command: Command): Promise<unknown> {
  switch (command.do) {
    case "begin":
      url = new URL(command.url);
      return begin();
    case "finish":
      return finish();
    case "call":
      return attempt.client.callTool(command.call);
  }
}

await serve(handle, async () => attempt?.client.close());
