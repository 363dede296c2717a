// The official TypeScript MCP clients: `sdk` speaks the 2025 revisions, `client` also 2026-07-28.

import { attempt, serve } from "./lines.js";

type Call = { name: string; arguments: Record<string, unknown> };
type Command =
  | { do: "connect"; url: string; token: string }
  | { do: "list" }
  | { do: "call"; calls: Call[] };

interface Client {
  listTools(params: { cursor?: string }): Promise<{ tools: unknown[]; nextCursor?: string }>;
  callTool(call: Call): Promise<unknown>;
  close(): Promise<void>;
}

const identity = { name: "countersign-tests", version: "1" };
let client: Client;

async function connect(url: URL, token: string): Promise<string | undefined> {
  const options = { requestInit: { headers: { Authorization: `Bearer ${token}` } } };
  if (process.argv[2] === "sdk") {
    const sdk = await import("@modelcontextprotocol/sdk/client/index.js");
    const http = await import("@modelcontextprotocol/sdk/client/streamableHttp.js");
    const transport = new http.StreamableHTTPClientTransport(url, options);
    const older = new sdk.Client(identity);
    await older.connect(transport);
    client = older;
    return transport.protocolVersion;
  }
  const sdk = await import("@modelcontextprotocol/client");
  const newer = new sdk.Client(identity, { versionNegotiation: { mode: "auto" } });
  await newer.connect(new sdk.StreamableHTTPClientTransport(url, options));
  client = newer;
  return newer.getNegotiatedProtocolVersion();
}

async function list(cursor?: string): Promise<unknown[]> {
  const page = await client.listTools(cursor ? { cursor } : {});
  return page.nextCursor ? [...page.tools, ...(await list(page.nextCursor))] : page.tools;
}

async function handle(command: Command): Promise<unknown> {
  switch (command.do) {
    case "connect":
      return connect(new URL(command.url), command.token);
    case "list":
      return list();
    case "call":
      return Promise.all(command.calls.map((call) => attempt(client.callTool(call))));
  }
}

await serve(handle, async () => client?.close());
