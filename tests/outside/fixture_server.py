"""An MCP server of revision 2026-07-28, with what the conformance suite asks for by name.

With `--stdio REVISION` it serves standard streams, and can also play 2025-11-25. Otherwise it serves
HTTP on a free loopback port, and answers a first line of input with its URL, as a driver would.
"""

import base64
import json
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

Json = dict[str, Any]
Send = Callable[[Json], None]

META = "io.modelcontextprotocol/"
UNCACHED = {"ttlMs": 0, "cacheScope": "private"}
BYTES = base64.b64encode(b"\x89PNG\r\n\x1a\n").decode()
IMAGE = {"type": "image", "data": BYTES, "mimeType": "image/png"}
AUDIO = {"type": "audio", "data": BYTES, "mimeType": "audio/wav"}
ROOTS = {"method": "roots/list", "params": {}}
WATCHED = "test://watched-resource"


class Refused(Exception):
    """Its argument is the JSON-RPC error."""


@dataclass
class Call:
    params: Json
    send: Send

    def meta(self, key: str) -> Any:
        return self.params.get("_meta", {}).get(key)

    def declares(self, capability: str) -> bool:
        return capability in self.meta(META + "clientCapabilities")

    def notify(self, method: str, **params: object) -> None:
        self.send({"jsonrpc": "2.0", "method": f"notifications/{method}", "params": params})

    def answers(self, requests: Json) -> Json | None:
        given: Json = self.params.get("inputResponses") or {}
        return given if all(isinstance(given.get(key), dict) for key in requests) else None


Handler = Callable[[Call], Json]
listeners: list[tuple[Call, Json, list[str]]] = []


def announce(method: str, **params: object) -> None:
    for listener, meta, uris in listeners:
        if "uri" not in params or params["uri"] in uris:
            with suppress(OSError, ValueError):
                listener.notify(method, _meta=meta, **params)


def text(words: str) -> Json:
    return {"type": "text", "text": words}


def embedded(uri: str) -> Json:
    return {"type": "resource", "resource": {"uri": uri, "mimeType": "text/plain", "text": "in"}}


def content(*blocks: Json) -> Json:
    return {"content": list(blocks)}


def messages(*blocks: Json) -> Json:
    return {"messages": [{"role": "user", "content": block} for block in blocks]}


def form(**fields: Json) -> Json:
    schema = {"type": "object", "properties": fields}
    params = {"mode": "form", "message": "Fill this in", "requestedSchema": schema}
    return {"method": "elicitation/create", "params": params}


def input_required(requests: Json, state: str | None) -> Json:
    result = {"resultType": "input_required", "inputRequests": requests}
    return result | ({"requestState": state} if state else {})


def asks(requests: Json, state: str | None = None, shape: Callable[..., Json] = content) -> Handler:
    def handle(call: Call) -> Json:
        answers = call.answers(requests)
        if answers and call.params.get("requestState") == state:
            return shape(text(f"state-ok {json.dumps(answers)}"))
        return input_required(requests, state)

    return handle


STRING = {"type": "string"}
NAME = form(name=STRING)
CONFIRM = {"confirm": form(ok={"type": "boolean"})}
SAMPLE = {"method": "sampling/createMessage", "params": messages(text("Hi")) | {"maxTokens": 9}}
OPTIONS = ["option1", "option2", "option3"]
TITLED = [{"const": f"value{number}", "title": f"Value {number}"} for number in (1, 2, 3)]
DEFAULTS = form(
    name=STRING | {"default": "John Doe"},
    age={"type": "integer", "default": 30},
    score={"type": "number", "default": 95.5},
    status={"type": "string", "enum": ["active", "inactive", "pending"], "default": "active"},
    verified={"type": "boolean", "default": True},
)
ENUMS = form(
    untitledSingle={"type": "string", "enum": OPTIONS},
    titledSingle={"type": "string", "oneOf": TITLED},
    legacyEnum={"type": "string", "enum": ["opt1", "opt2"], "enumNames": ["One", "Two"]},
    untitledMulti={"type": "array", "items": {"type": "string", "enum": OPTIONS}},
    titledMulti={"type": "array", "items": {"anyOf": TITLED}},
)


def two_rounds(call: Call) -> Json:
    second = {"step2": form(color=STRING)}
    if call.params.get("requestState") == "first" and call.answers({"step1": NAME}):
        return input_required(second, "second")
    if call.params.get("requestState") == "second":
        return asks(second, "second")(call)
    return input_required({"step1": NAME}, "first")


def asks_what_is_declared(call: Call) -> Json:
    kinds = {"sampling": SAMPLE, "elicitation": NAME, "roots": ROOTS}
    return input_required({kind: it for kind, it in kinds.items() if call.declares(kind)}, "kinds")


def needs_sampling(call: Call) -> Json:
    if call.declares("sampling"):
        return content(text("declared"))
    data: Json = {"requiredCapabilities": {"sampling": {}}}
    raise Refused({"code": -32021, "message": "it needs sampling", "data": data})


def reports(call: Call) -> Json:
    for done, level in [(0, "debug"), (25, "info"), (50, "info"), (100, "error")]:
        call.notify("progress", progressToken=call.meta("progressToken"), progress=done, total=100)
        call.notify("message", level=level, data=f"{done} done")
    return content(text("reported"))


def adds_to(items: dict[str, Handler], kind: str) -> Json:
    items[f"added_{len(items)}"] = lambda _: {}
    announce(f"{kind}/list_changed")
    return content(text("added"))


def touches(_: Call) -> Json:
    announce("resources/updated", uri=WATCHED)
    return content(text("touched"))


def argument(call: Call, name: str) -> str:
    return str(call.params["arguments"][name])


PROMPTS: dict[str, Handler] = {
    "test_simple_prompt": lambda _: messages(text("A simple prompt")),
    "test_prompt_with_arguments": lambda call: messages(text(json.dumps(call.params["arguments"]))),
    "test_prompt_with_embedded_resource": lambda call: messages(
        embedded(argument(call, "resourceUri")), text("Read it")
    ),
    "test_prompt_with_image": lambda _: messages(IMAGE, text("Look at it")),
    "test_input_required_result_prompt": asks(
        {"user_context": form(context=STRING)}, None, messages
    ),
}
ASKING: dict[str, Handler] = {
    "elicitation": asks({"user_name": NAME}),
    "sampling": asks({"capital_question": SAMPLE}),
    "list_roots": asks({"client_roots": ROOTS}),
    "request_state": asks(CONFIRM, "asked"),
    "tampered_state": asks(CONFIRM, "asked"),
    "multiple_inputs": asks({"user_name": NAME, "greeting": SAMPLE, "client_roots": ROOTS}, "all"),
    "multi_round": two_rounds,
    "capabilities": asks_what_is_declared,
}
SCHEMAS: dict[str, Json] = {
    "test_mirrored_header": {"properties": {"region": STRING | {"x-mcp-header": "Region"}}},
    "json_schema_2020_12_tool": {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "$defs": {"address": {"$anchor": "addressDef", "type": "object"}},
        "properties": {"address": {"$ref": "#/$defs/address"}, "phone": STRING, "email": STRING},
        "allOf": [{"anyOf": [{"required": ["phone"]}, {"required": ["email"]}]}],
        "if": {"required": ["address"]},
        "then": {"required": ["phone"]},
        "else": {"required": ["email"]},
        "additionalProperties": False,
    },
}
TOOLS: dict[str, Handler] = {
    "test_simple_text": lambda _: content(text("A simple text")),
    "test_image_content": lambda _: content(IMAGE),
    "test_audio_content": lambda _: content(AUDIO),
    "test_embedded_resource": lambda _: content(embedded("test://embedded")),
    "test_multiple_content_types": lambda _: content(text("All"), IMAGE, embedded("test://mixed")),
    "test_error_handling": lambda _: content(text("It failed")) | {"isError": True},
    "test_tool_with_progress": reports,
    "test_tool_with_logging": reports,
    "test_logging_tool": reports,
    "test_sampling": asks({"sample": SAMPLE}),
    "test_elicitation": asks({"who": form(username=STRING, email=STRING)}),
    "test_streaming_elicitation": asks({"user_name": NAME}),
    "test_elicitation_sep1034_defaults": asks({"defaults": DEFAULTS}),
    "test_elicitation_sep1330_enums": asks({"enums": ENUMS}),
    "test_missing_capability": needs_sampling,
    "test_trigger_tool_change": lambda _: adds_to(TOOLS, "tools"),
    "test_trigger_prompt_change": lambda _: adds_to(PROMPTS, "prompts"),
    "test_touch_resource": touches,
    **{name: lambda _: content(text("It fits")) for name in SCHEMAS},
    **{f"test_input_required_result_{name}": handler for name, handler in ASKING.items()},
}
RESOURCES: dict[str, Json] = {
    "test://static-text": {"mimeType": "text/plain", "text": "Some text"},
    "test://static-binary": {"mimeType": "image/png", "blob": BYTES},
    WATCHED: {"mimeType": "text/plain", "text": "Watched"},
}


def read_resource(call: Call) -> Json:
    uri = call.params["uri"]
    if uri not in RESOURCES and not uri.startswith("test://template/"):
        raise Refused({"code": -32602, "message": "no such resource", "data": {"uri": uri}})
    return {"contents": [{"uri": uri} | RESOURCES.get(uri, {"text": f"Data of {uri}"})]} | UNCACHED


def named(key: str, names: Json, name_key: str = "name") -> Json:
    items = [{"name": it, name_key: it, "description": "For a test"} for it in list(names)]
    return {key: items} | UNCACHED


def list_tools(_: Call) -> Json:
    listed = named("tools", TOOLS)
    for tool in listed["tools"]:
        tool["inputSchema"] = {"type": "object"} | SCHEMAS.get(tool["name"], {})
    return listed


def initialize(call: Call) -> Json:
    uris: list[str] = []

    def subscribe(call: Call) -> Json:
        uris.append(call.params["uri"])
        return {}

    METHODS["resources/subscribe"] = subscribe
    listeners.append((call, {}, uris))
    us = {"name": "fixture", "version": "1"}
    return {"protocolVersion": "2025-11-25", "capabilities": OFFERED, "serverInfo": us}


CHANGES = {"listChanged": True}
OFFERED = {"tools": CHANGES, "prompts": CHANGES, "resources": CHANGES | {"subscribe": True}}
METHODS: dict[str, Handler] = {
    "server/discover": lambda _: {
        "supportedVersions": ["2026-07-28"],
        "capabilities": OFFERED | {"completions": {}, "logging": {}},
        **UNCACHED,
    },
    "tools/list": list_tools,
    "tools/call": lambda call: TOOLS[call.params["name"]](call),
    "prompts/list": lambda _: named("prompts", PROMPTS),
    "prompts/get": lambda call: PROMPTS[call.params["name"]](call),
    "resources/list": lambda _: named("resources", RESOURCES, "uri"),
    "resources/templates/list": lambda _: named(
        "resourceTemplates", {"test://template/{id}/data": None}, "uriTemplate"
    ),
    "resources/read": read_resource,
    "completion/complete": lambda call: {
        "completion": {"values": [json.dumps(call.params["ref"])]}
    },
}


def answer(request: Json, send: Send) -> bool:
    """Says whether the request is a subscription, which stays open."""
    call, reply = Call(request.get("params", {}), send), {"jsonrpc": "2.0", "id": request["id"]}
    if request["method"] == "subscriptions/listen":
        meta, wanted = {META + "subscriptionId": request["id"]}, call.params["notifications"]
        call.notify("subscriptions/acknowledged", _meta=meta, notifications=wanted)
        listeners.append((call, meta, wanted.get("resourceSubscriptions", [])))
        return True
    try:
        send(reply | {"result": {"resultType": "complete"} | METHODS[request["method"]](call)})
    except Refused as refused:
        send(reply | {"error": refused.args[0]})
    except KeyError as missing:
        send(reply | {"error": {"code": -32602, "message": f"there is no {missing}"}})
    return False


class Http(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.send_response_only(200 if "id" in request else 202)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        if "id" in request and answer(request, self.send_event):
            self.rfile.read()

    def send_event(self, message: Json) -> None:
        self.wfile.write(f"data: {json.dumps(message)}\n\n".encode())


def main() -> None:
    if "2025-11-25" in sys.argv:
        METHODS["initialize"] = initialize
        del METHODS["server/discover"]
    if "--stdio" not in sys.argv:
        server = ThreadingHTTPServer(("127.0.0.1", 0), Http)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        sys.stdin.readline()
        print(json.dumps({"ok": f"http://127.0.0.1:{server.server_port}/mcp"}), flush=True)
    for request in map(json.loads, sys.stdin):
        if "id" in request:
            answer(request, lambda message: print(json.dumps(message), flush=True))


if __name__ == "__main__":
    main()
