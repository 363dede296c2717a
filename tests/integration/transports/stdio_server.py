"""An MCP server of the 2025 era on standard streams, whose tools misbehave."""

import json
import os
import sys
import time


def call(tool: str, arguments: dict[str, object]) -> object:
    with open("calls", "a", encoding="utf-8") as calls:
        print(tool, file=calls)
    if tool == "die":
        sys.exit(1)
    if tool == "flood":
        return "x" * (17 << 20)
    print("my token is", os.environ["API_TOKEN"], file=sys.stderr, flush=True)
    return {"arguments": arguments, "pid": os.getpid(), "env": dict(os.environ)}


def main() -> None:
    for line in sys.stdin:
        request = json.loads(line)
        method, params = request["method"], request.get("params")
        answer: dict[str, object] = {"jsonrpc": "2.0", "id": request.get("id")}
        if "id" not in request:
            continue
        if method == "initialize":
            answer["result"] = {
                "protocolVersion": "2025-06-18",
                "capabilities": {"tools": {}},
                "serverInfo": {"name": "fake", "version": "1"},
            }
        elif method == "tools/list":
            answer["result"] = {"tools": [{"name": "echo", "inputSchema": {}}]}
        elif method == "tools/call":
            content = call(params["name"], params["arguments"])
            answer["result"] = {"content": [], "structuredContent": content}
        elif "--crash-on-unknown-method" in sys.argv:
            sys.exit(1)
        else:
            answer["error"] = {"code": -32601, "message": "no such method"}
        print(json.dumps(answer), flush=True)
    if "--linger" in sys.argv:
        time.sleep(120)


main()
