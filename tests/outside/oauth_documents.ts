// An HTTPS server for clients' metadata documents. Its first line is its port.

import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:https";
import type { AddressInfo } from "node:net";

import { serve } from "./lines.js";

type Answer = { body?: unknown; location?: string };
type Command = { do: "publish"; path: string; answer: Answer } | { do: "connections" };

const [key, cert] = process.argv.slice(2).map((file) => readFileSync(file));
const answers = new Map<string | undefined, Answer>();
let connections = 0;

const server = createServer({ key, cert }, (request, response) => {
  const { body, location } = answers.get(request.url) ?? {};
  if (location) response.writeHead(302, { location }).end();
  else response.writeHead(body ? 200 : 404).end(JSON.stringify(body));
}).listen(0, "127.0.0.1");
server.on("connection", () => connections++);
await once(server, "listening");

console.log(JSON.stringify({ ok: (server.address() as AddressInfo).port }));
await serve(
  async (command: Command) =>
    command.do === "publish" ? void answers.set(command.path, command.answer) : connections,
  async () => void server.close(),
);
