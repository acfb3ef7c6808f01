import copy
from collections.abc import Callable
from typing import Any

from wirelab.course.checking import exercise
from wirelab.course.evidence import (
    server_of,
)
from wirelab.course.trial import trial
from wirelab.exercises.own_requests import ask, running
from wirelab.processes.background import Server, start_server
from wirelab.processes.scratch import scratch_folder
from wirelab.wire import Message

TEXT, NUMBER = {"type": "string"}, {"type": "number"}
SIGNATURES: dict[str, Message] = {
    "meteo(citta: string)": {"properties": {"citta": TEXT}, "required": ["citta"]},
    "cambio(valuta?: string, euro: number)": {"properties": {"valuta": TEXT, "euro": NUMBER}, "required": ["euro"]},
    "taxi(da: string, ora?: integer, a: string)": {
        "properties": {"da": TEXT, "ora": {"type": "integer", "default": 9}, "a": TEXT},
        "required": ["a", "da"],
    },
    "notizie(tema?: string, brevi?: boolean)": {"properties": {"tema": TEXT, "brevi": {"type": "boolean"}}},
    "data()": {"properties": {}},
    "ora()": {},
}
# A name promises nothing, and neither does any hint but readOnlyHint.
CARELESS = """
from mcp.server import MCPServer
from mcp.types import ToolAnnotations as Hints

server = MCPServer("CarService")
server.add_tool(lambda: "", name="svuota_garage")
server.add_tool(lambda: "", name="elenco_auto", annotations=Hints(read_only_hint=True))
server.add_tool(lambda: "", name="cerca_e_prenota", annotations=Hints(destructive_hint=False, idempotent_hint=True))
server.add_tool(lambda: "", name="tariffe", annotations=Hints(read_only_hint=True, destructive_hint=True))
"""


@exercise(
    "04.1",
    task="Make `signature` return one line of text for a tool.",
    hint='Loop over `schema.get("properties", {}).items()`, and look each name up in `schema.get("required", [])`.',
    solution="""
        def signature(tool):
            schema = tool["inputSchema"]
            parts = []
            for name, rule in schema.get("properties", {}).items():
                mark = "" if name in schema.get("required", []) else "?"
                parts.append(f"{name}{mark}: {rule['type']}")
            return f"{tool['name']}({', '.join(parts)})"


        check("04.1", signature)
    """,
)
def sums_up_a_tool(signature: Callable[[Message], object]) -> str:
    for expected, schema in SIGNATURES.items():
        tool = {"name": expected.partition("(")[0], "inputSchema": {"type": "object", **schema}}
        trial(signature, copy.deepcopy(tool), call=f"signature({tool})").expect(expected)
    return "Try it on each of `tools`: you can now read any server's menu at a glance."


@exercise(
    "04.2",
    task="Make `harmless_tools` return a list of names.",
    hint="Open a session with `url`, send `list_tools`, and keep the tools whose `readOnlyHint` is true. "
    "Use `.get`, since both `annotations` and the hint may be absent.",
    solution="""
        def harmless_tools(url):
            response = http.post(url, headers=open_session(http, url), json=list_tools)
            tools = answer(response)["result"]["tools"]
            return [tool["name"] for tool in tools if tool.get("annotations", {}).get("readOnlyHint")]


        check("04.2", harmless_tools)
    """,
)
def only_looks(harmless_tools: Callable[[str], Any]) -> str:
    def require(server: Server, *expected: str) -> None:
        tried = trial(harmless_tools, server.url)
        hints = {
            tool["name"]: tool.get("annotations", {}).get("readOnlyHint", "absent")
            for tool in ask(server, "tools/list").result["tools"]
        }
        should = f"It should have returned `{list(expected)}`. Each tool's `readOnlyHint` there: `{hints}`."
        found = tried.returned(should)
        if not isinstance(found, list | set | tuple) or sorted(found, key=str) != list(expected):
            raise tried.wrong(should)
        if not any(server_of(listing) is server for listing in tried.sent("tools/list")):
            raise tried.wrong("But it sent that server no `tools/list`.")

    require(running("FlightService"), "cerca_voli")
    require(running("HotelService"), "cerca_hotel")
    file = scratch_folder() / "careless.py"
    file.write_text(CARELESS, encoding="utf-8")
    require(start_server(file, quiet=True), "elenco_auto", "tariffe")
    return "When a tool does not say, you assume that it changes something. So does a careful host."
