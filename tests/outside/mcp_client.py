"""The official Python MCP client, steered by the protocol that lines.ts describes."""

import asyncio
import json
import sys
from collections.abc import Awaitable
from contextlib import AsyncExitStack
from typing import Any

import httpx2
from mcp import Client
from mcp.client.stdio import StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.types import ElicitRequestParams, ElicitResult
from pydantic import BaseModel

Json = dict[str, Any]


def on_the_wire(model: BaseModel) -> Json:
    return model.model_dump(mode="json", by_alias=True, exclude_unset=True)


async def attempt(work: Awaitable[object]) -> Json:
    try:
        return {"ok": await work}
    except Exception as error:  # noqa: BLE001 - the test decides what a failure means
        return {"error": repr(error)}


class Driver:
    client: Client

    def __init__(self, stack: AsyncExitStack) -> None:
        self.stack = stack
        self.questions: list[str] = []

    async def handle(self, command: Json) -> object:
        match command["do"]:
            case "connect":
                return await self.connect(command)
            case "questions":
                return self.questions
            case "list":
                return await self.list_tools(None)
            case "call":
                return await asyncio.gather(*(attempt(self.call(c)) for c in command["calls"]))
            case other:
                raise ValueError(f"no command {other}")

    async def connect(self, command: Json) -> str:
        async def person(context: object, params: ElicitRequestParams) -> ElicitResult:
            self.questions.append(params.message)
            return ElicitResult.model_validate(command["answer"])

        url, token = command["url"], command["token"]
        if bridge := command.get("bridge"):
            env = {"COUNTERSIGN_TOKEN": token}
            program = StdioServerParameters(command=bridge, args=["stdio", url], env=env)
            transport: Any = stdio_client(program)
        else:
            http = httpx2.AsyncClient(headers={"Authorization": f"Bearer {token}"}, timeout=90)
            await self.stack.enter_async_context(http)
            transport = streamable_http_client(url, http_client=http)
        client = Client(transport, elicitation_callback=person if "answer" in command else None)
        self.client = await self.stack.enter_async_context(client)
        return self.client.protocol_version

    async def list_tools(self, cursor: str | None) -> list[Json]:
        page = await self.client.list_tools(cursor=cursor)
        rest = await self.list_tools(page.next_cursor) if page.next_cursor else []
        return [on_the_wire(tool) for tool in page.tools] + rest

    async def call(self, call: Json) -> Json:
        return on_the_wire(await self.client.call_tool(call["name"], call["arguments"]))


async def main() -> None:
    async with AsyncExitStack() as stack:
        driver = Driver(stack)
        while line := await asyncio.to_thread(sys.stdin.readline):
            print(json.dumps(await attempt(driver.handle(json.loads(line)))), flush=True)


if __name__ == "__main__":
    asyncio.run(main())
