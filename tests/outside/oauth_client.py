"""The official Python MCP client, given only a URL, with the commands of oauth_client.ts."""

import asyncio
import json
import sys

import httpx2
from mcp import Client
from mcp.client.oauth import BrowserAuth
from mcp.client.streamable_http import streamable_http_client


async def reply(value: object) -> None:
    print(json.dumps({"ok": value}), flush=True)


async def main() -> None:
    url = json.loads(await asyncio.to_thread(sys.stdin.readline))["url"]
    # Connecting waits for the person, so it is the page to open that answers `begin`.
    async with (
        httpx2.AsyncClient(auth=BrowserAuth("Test client", open_url=reply), timeout=90) as http,
        Client(streamable_http_client(url, http_client=http)) as client,
    ):
        while line := await asyncio.to_thread(sys.stdin.readline):
            command = json.loads(line)
            if command["do"] == "finish":
                await reply(client.protocol_version)
            else:
                result = await client.call_tool(**command["call"])
                await reply({"structuredContent": result.structured_content})


if __name__ == "__main__":
    asyncio.run(main())
