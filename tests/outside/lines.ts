// The protocol of every driver: one JSON command per line in, one `ok` or `error` per line out.

import { createInterface } from "node:readline";

export type Reply = { ok: unknown } | { error: string };

export async function attempt(work: Promise<unknown>): Promise<Reply> {
  try {
    return { ok: (await work) ?? null };
  } catch (error) {
    return { error: String(error) };
  }
}

/** Answers commands until the input closes, which is also how a killed test ends its driver. */
export async function serve<Command>(
  handle: (command: Command) => Promise<unknown>,
  close: () => Promise<void>,
): Promise<void> {
  const lines = createInterface({ input: process.stdin });
  lines.on("close", () => void close().finally(() => process.exit()));
  for await (const line of lines) {
    console.log(JSON.stringify(await attempt(handle(JSON.parse(line) as Command))));
  }
}
