"""Every MCP message of every lesson, with its exercises solved, against the official schema of its revision."""

import inspect
import json
import os
import subprocess
import sys
import time
import tomllib
from bisect import bisect
from collections import Counter
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator
from jsonschema.exceptions import best_match

from tests.course import LESSONS, kernel, solved_cells
from wirelab import wire
from wirelab.recorder.recording import Recording
from wirelab.wire.client import META, STATELESS, WITH_SESSION, initialize, rpc, stateless
from wirelab.wire.frames import event_data, fields

SCHEMAS = os.environ.get("MCP_SCHEMA_DIR")
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(
        not SCHEMAS, reason="set MCP_SCHEMA_DIR to a folder with the official schemas, as REVISION.json"
    ),
]
BROKEN = tomllib.loads(Path(__file__).with_name("broken_on_purpose.toml").read_text(encoding="utf-8"))
ERRORS = {
    -32020: "HeaderMismatchError",
    -32021: "MissingRequiredClientCapabilityError",
    -32022: "UnsupportedProtocolVersionError",
}
# Lessons that send no MCP message, and those that must be seen to use stdio.
SILENT = {"01"}
OVER_STDIO = {"10", "18"}


@cache
def definitions(revision):
    own = json.loads((Path(SCHEMAS) / f"{revision}.json").read_text(encoding="utf-8"))["$defs"]
    return definitions("tasks") | own if revision == STATELESS else own  # with the Tasks extension's


@cache
def types_by_method(revision):
    return {
        method: name
        for name, definition in definitions(revision).items()
        for part in definition.get("allOf", [definition])
        if (method := part.get("properties", {}).get("method", {}).get("const")) and not name.startswith("Client")
    }


def violation(revision, name, value):
    validator = Draft202012Validator({"$ref": f"#/$defs/{name}", "$defs": definitions(revision)})
    error = best_match(validator.iter_errors(value))
    return error and f"not a {revision} {name}: at {error.json_path}, {error.message[:200]}"


def fault(message, revision, answers=None, status=200):
    """What is wrong with a message, if anything. `answers` is the method of the request that it replies to."""
    if not isinstance(message, dict):
        return "not a JSON object"
    if "method" in message:
        name = types_by_method(revision).get(message["method"])
        if name is None or name.endswith("Request") != ("id" in message):
            return f"{revision} has no such {'request' if 'id' in message else 'notification'}"
        return violation(revision, name, message)
    if "error" in message:
        if status >= 400 and message.get("id") is None:  # the SDK's "id": null; the rest must still be right
            message = {key: value for key, value in message.items() if key != "id"}
        return violation(revision, "JSONRPCErrorResponse", message) or (
            revision == STATELESS
            and violation(revision, ERRORS.get(message["error"]["code"], "JSONRPCErrorResponse"), message)
        )
    if envelope := violation(revision, "JSONRPCResultResponse", message):
        return envelope
    if answers not in types_by_method(revision):
        return "a result that answers no request"
    # Chosen here, since the schema's own union would let any result pass as an InputRequiredResult.
    if revision == STATELESS and message["result"]["resultType"] == "input_required":
        return violation(revision, "InputRequiredResult", message["result"])
    if revision == STATELESS and answers == "tools/call" and message["result"]["resultType"] == "task":
        return violation(revision, "CreateTaskResult", message["result"])
    if revision == STATELESS and answers == "tasks/get" and "result" in message["result"]:
        result = message["result"]
        return violation(revision, "GetTaskResult", result) or violation(revision, "CallToolResult", result["result"])
    name = types_by_method(revision)[answers].removesuffix("Request") + "Result"
    return violation(revision, name if name in definitions(revision) else "EmptyResult", message["result"])


@dataclass
class Seen:
    cell: str
    via: str
    revision: str
    text: str
    fault: str | None


def texts(exchange):
    """Who said each MCP message in an exchange, and its text."""
    http, sent, received = exchange.http, exchange.sent, exchange.received
    if sent and (not http or http.url.path.rstrip("/") == "/mcp" or b"jsonrpc" in sent):
        yield "client", sent.decode(errors="replace")
    if not http:
        yield from (("server", line.decode(errors="replace")) for line in received.splitlines())
    elif exchange.is_stream:
        yield from (("server", text) for text in event_data([received]) if text)
    # A refusal need not be JSON-RPC, as OAuth's are not. Whatever else comes from /mcp must be.
    elif isinstance(body := wire.parse_json(received), dict) and (
        "jsonrpc" in body or (http.url.path == "/mcp" and http.status < 400)
    ):
        yield "server", received.decode()


def judge(exchanges):
    """Each message of one run: its exchange, revision, text and fault."""
    revision, questions = WITH_SESSION, {}
    for exchange in exchanges:
        http = exchange.http
        headers, status = (http.request_headers, http.status) if http else ({}, 200)
        if http or {"id", "method"} <= exchange.request.keys():
            is_named = f'"{META}protocolVersion"'.encode() in exchange.sent
            revision = STATELESS if is_named or headers.get("mcp-protocol-version") == STATELESS else WITH_SESSION
        for sender, text in texts(exchange):
            message = wire.parse_json(text)
            given = fields(message).get("id")
            # A server's question is answered in another exchange, so the session is what joins the two.
            question = headers.get("mcp-session-id"), repr(given)
            if sender == "server" and "method" in fields(message):
                questions[question] = message["method"]
            answers = exchange.method if given == exchange.request.get("id") else None
            found = fault(message, revision, questions.get(question) if sender == "client" else answers, status)
            yield exchange, revision, text, found or None


def tap_every_child(file):
    """Run in the kernel. A background server has both pipes too, but only to report its port."""
    start = subprocess.Popen.__init__

    def start_behind_tap(self, args, *rest, **options):
        given = inspect.signature(start).bind(self, args, *rest, **options).arguments
        if given.get("stdin") == given.get("stdout") == subprocess.PIPE and "wirelab.processes.child" not in args:
            args = [sys.executable, "-P", "-m", "wirelab", "tap", file, "--", *args]
        start(self, args, *rest, **options)

    subprocess.Popen.__init__ = start_behind_tap


def traffic(sources, folder):
    """What these cells send and receive: over HTTP as their servers recorded it, and over stdio as a tap did."""
    piped, starts = folder / "stdio.jsonl", []
    with kernel(folder) as lab:
        patch = (
            f"import inspect, subprocess, sys\n{inspect.getsource(tap_every_child)}\ntap_every_child({str(piped)!r})"
        )
        lab.run(f"exec({patch!r}, {{}})")
        logs = Path(lab.run("print(__import__('wirelab').scratch_folder('logs'))").strip())
        for source in sources:
            starts.append(time.time())
            lab.run(source)
        recordings = [Recording(path) for path in [piped, *logs.glob("*/traffic.jsonl")]]
        for recording in recordings:
            recording.read()
            assert not recording.damaged
    runs = [run.exchanges() for recording in recordings for run in recording.runs.values()]
    # Lines that are no JSON-RPC at all, as between a check and a helper of its own, are not MCP.
    spoken = [run for run in runs if any(each.http or b"jsonrpc" in each.sent + each.received for each in run)]
    found = sorted((message for run in spoken for message in judge(run)), key=lambda message: message[0].started)
    return [
        Seen(sources[bisect(starts, exchange.started) - 1], "HTTP" if exchange.http else "stdio", *rest)
        for exchange, *rest in found
    ]


@pytest.mark.parametrize("path", LESSONS, ids=lambda path: path.stem)
def test_every_message_fits_its_schema(path, tmp_path):
    seen, number = traffic(solved_cells(path), tmp_path), path.name[:2]
    faulty = [message for message in seen if message.fault]
    print(f"{path.stem}: {dict(Counter(f'{m.via} {m.revision}' for m in seen))}, {len(faulty)} broken")

    def excuses(entry, message):
        return entry["cell"] in message.cell and entry["message"] in message.text

    entries = BROKEN.get(number, [])
    unexcused = [message for message in faulty if not any(excuses(entry, message) for entry in entries)]
    assert not unexcused, "\n\n".join(f"{m.cell}\nsent or received {m.text[:400]}\n-> {m.fault}" for m in unexcused)
    assert [entry for entry in entries if not any(excuses(entry, message) for message in faulty)] == []
    assert bool(seen) != (number in SILENT)
    assert number not in OVER_STDIO or "stdio" in {message.via for message in seen}


BAD_SERVER = """
import json, sys
for line in sys.stdin:
    print(json.dumps({"jsonrpc": "2.0", "id": json.loads(line)["id"], "result": {"tools": [{}]}}), flush=True)
"""


def test_a_bad_message_is_caught_on_each_route(tmp_path):
    post = f"post(flights.url, **{stateless('tools/call')!r})"  # a call that names no tool
    line = json.dumps(rpc("tools/list")).encode() + b"\n"
    cells = [
        "import httpx, subprocess, sys, wirelab; flights = wirelab.start_service('flights', name='spare')",
        f"httpx.Client(trust_env=False, timeout=60).{post}",
        f"subprocess.run([sys.executable, '-c', {BAD_SERVER!r}], input={line!r}, capture_output=True)",
    ]
    seen = traffic(cells, tmp_path)
    assert [(message.via, message.fault and message.fault.partition(":")[0]) for message in seen] == [
        ("HTTP", "not a 2026-07-28 CallToolRequest"),
        ("HTTP", None),
        ("stdio", None),
        ("stdio", "not a 2025-11-25 ListToolsResult"),
    ]


def test_a_sound_envelope_is_not_enough():
    def reply(**fields):
        return {"jsonrpc": "2.0", "id": 1, **fields}

    refusal = reply(id=None, error={"code": -32600, "message": "Bad Request"})
    assert not fault(refusal, WITH_SESSION, status=400)
    assert fault(refusal, WITH_SESSION, status=200)
    assert not fault(initialize(), WITH_SESSION)
    assert fault(initialize(), STATELESS)
    assert fault(rpc("tools/list"), STATELESS)
    assert fault(rpc("notifications/initialized", id=1), WITH_SESSION)
    assert fault(reply(result={"resultType": "complete"}), STATELESS, "tools/call")
    assert fault(reply(result={"resultType": "complete", "tools": []}), STATELESS, "tools/list")
    assert fault(reply(error={"code": -32022, "message": "No list of versions"}), STATELESS)


def test_a_task_is_held_to_the_extensions_schema():
    def result_fault(method, **result):
        return fault({"jsonrpc": "2.0", "id": 1, "result": {"resultType": "complete"} | result}, STATELESS, method)

    task = {"taskId": "t", "status": "working", "createdAt": "2027-01-04", "lastUpdatedAt": "2027-01-04", "ttlMs": 1}
    done = task | {"status": "completed"}
    assert not result_fault("tools/call", resultType="task", **task)
    assert result_fault("tools/call", resultType="task", task=task)
    assert not result_fault("tasks/get", **done, result={"resultType": "complete", "content": []})
    assert result_fault("tasks/get", **done, result={"resultType": "complete"})
    assert result_fault("tasks/get", **done)
    assert not fault(rpc("tasks/cancel", {"taskId": "t"}), STATELESS)
    assert fault(rpc("tasks/update", {"taskId": "t"}), STATELESS)
