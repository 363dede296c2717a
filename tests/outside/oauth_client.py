"""The official Python MCP client, given only a URL. Its first line is the page to open."""

import asyncio
import json
import sys

import httpx2
from mcp import Client
from mcp.client.oauth import BrowserAuth
from mcp.client.streamable_http import streamable_http_client

from mcp_client import attempt, on_the_wire


async def say(value: str) -> None:
    print(json.dumps({"ok": value}), flush=True)


async def main(url: str) -> None:
    async with (
        httpx2.AsyncClient(auth=BrowserAuth("Test client", open_url=say), timeout=90) as http,
        Client(streamable_http_client(url, http_client=http)) as client,
    ):
        await say(client.protocol_version)

        async def call(line: str) -> object:
            asked = json.loads(line)
            return on_the_wire(await client.call_tool(asked["name"], asked["arguments"]))

        while line := await asyncio.to_thread(sys.stdin.readline):
            print(json.dumps(await attempt(call(line))), flush=True)


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1]))
