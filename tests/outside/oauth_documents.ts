// An HTTPS server for clients' metadata documents.

import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:https";
import type { AddressInfo } from "node:net";

import { serve } from "./lines.js";

type Answer = { body?: unknown; location?: string };
type Command = { do: "publish"; path: string; answer: Answer } | { do: "port" | "connections" };

const [key, cert] = ["key", "cert"].map((name) => readFileSync(`${process.argv[2]}/${name}.pem`));
const answers = new Map<string | undefined, Answer>();
let connections = 0;

const server = createServer({ key, cert }, (request, response) => {
  const { body, location } = answers.get(request.url) ?? {};
  if (location) response.writeHead(302, { location }).end();
  else response.writeHead(body ? 200 : 404).end(JSON.stringify(body));
}).listen(0, "127.0.0.1");
server.on("connection", () => connections++);
await once(server, "listening");

async function handle(command: Command): Promise<unknown> {
  switch (command.do) {
    case "port":
      return (server.address() as AddressInfo).port;
    case "publish":
      return void answers.set(command.path, command.answer);
    case "connections":
      return connections;
  }
}

await serve(handle, async () => void server.close());
