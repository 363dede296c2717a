// The official TypeScript MCP clients: `sdk` speaks the 2025 revisions, `client` also 2026-07-28.

import { attempt, serve } from "./lines.js";

type Call = { name: string; arguments: Record<string, unknown> };
type Answer = { action: "accept" | "decline" | "cancel"; content?: Record<string, boolean> };
/** With `bridge`, a program, it connects through that. With `answer`, it has a person to ask. */
type Connection = { url: string; token: string; bridge?: string; answer?: Answer };
type Command =
  | ({ do: "connect" } & Connection)
  | { do: "questions" }
  | { do: "list" }
  | { do: "call"; calls: Call[] };

interface Client {
  listTools(params: { cursor?: string }): Promise<{ tools: unknown[]; nextCursor?: string }>;
  callTool(call: Call): Promise<unknown>;
  close(): Promise<void>;
}

const identity = { name: "countersign-tests", version: "1" };
const questions: string[] = [];
let client: Client;

async function connect({ url, token, bridge, answer }: Connection): Promise<string | undefined> {
  const options = { requestInit: { headers: { Authorization: `Bearer ${token}` } } };
  const env = { COUNTERSIGN_TOKEN: token };
  const program = bridge && { command: bridge, args: ["stdio", url], env };
  const capabilities = answer ? { elicitation: {} } : {};
  const person = answer && ((request: { params: { message: string } }): Answer => {
    questions.push(request.params.message);
    return answer;
  });
  if (process.argv[2] === "sdk") {
    const sdk = await import("@modelcontextprotocol/sdk/client/index.js");
    const http = await import("@modelcontextprotocol/sdk/client/streamableHttp.js");
    const stdio = await import("@modelcontextprotocol/sdk/client/stdio.js");
    const types = await import("@modelcontextprotocol/sdk/types.js");
    const transport = new http.StreamableHTTPClientTransport(new URL(url), options);
    const older = new sdk.Client(identity, { capabilities });
    if (person) older.setRequestHandler(types.ElicitRequestSchema, person);
    await older.connect(program ? new stdio.StdioClientTransport(program) : transport);
    client = older;
    return transport.protocolVersion;
  }
  const sdk = await import("@modelcontextprotocol/client");
  const stdio = await import("@modelcontextprotocol/client/stdio");
  const newer = new sdk.Client(identity, { capabilities, versionNegotiation: { mode: "auto" } });
  if (person) newer.setRequestHandler("elicitation/create", person);
  const transport = new sdk.StreamableHTTPClientTransport(new URL(url), options);
  await newer.connect(program ? new stdio.StdioClientTransport(program) : transport);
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
      return connect(command);
    case "questions":
      return questions;
    case "list":
      return list();
    case "call":
      return Promise.all(command.calls.map((call) => attempt(client.callTool(call))));
  }
}

await serve(handle, async () => client?.close());
