"""Three small servers that play other people's in lesson 18. They use no SDK, and their answers are made up.

python -m wirelab.props.strangers gates|weather|currency [options]
"""

import argparse
import io
import json
import os
import sys
from pathlib import Path
from typing import Any

parser = argparse.ArgumentParser(prog="strangers", allow_abbrev=False)
parser.add_argument("service", choices=["gates", "weather", "currency"])
parser.add_argument("--verbose", action="store_true")
parser.add_argument("--progress", action="store_true")
parser.add_argument("--rates", type=Path)
TOOLS = {
    "gates": ("trova_gate", "Find the gate that a flight leaves from.", {"volo": {"type": "string"}}),
    "weather": ("meteo", "Give tomorrow's weather in a city.", {"citta": {"type": "string"}}),
    "currency": ("cambia", "Change euros.", {"euro": {"type": "number"}, "valuta": {"type": "string"}}),
}
KEY = "made-up-7f3a91"
NEEDS = {"weather": "METEO_API_KEY", "currency": "CAMBIO_TOKEN"}


def call(options: argparse.Namespace, arguments: dict[str, Any]) -> str:
    if options.service == "gates":
        if options.verbose:
            print(f"Looking for {arguments['volo']}... ", end="")
        return "Gate B12."
    if options.service == "weather":
        print(f"Asking about {arguments['citta']} with {os.environ['METEO_API_KEY']}", file=sys.stderr)
        return "Sunny, 18 degrees."
    if not options.rates or not options.rates.is_file():
        print(f"No file of rates at {options.rates}" if options.rates else "No --rates given", file=sys.stderr)
        raise LookupError("No rates are available.")
    if options.progress:
        print("progress: 100%")
    rate = json.loads(options.rates.read_bytes())[arguments["valuta"]]
    return f"{arguments['euro'] * rate:.2f} {arguments['valuta']}"


def answer(options: argparse.Namespace, method: str, params: dict[str, Any]) -> dict[str, Any]:
    name, description, properties = TOOLS[options.service]
    if method == "initialize":
        if (variable := NEEDS.get(options.service)) and not os.environ.get(variable):
            sys.exit(f"{variable} is not set")
        if variable and os.environ[variable] != KEY:
            sys.exit(f"{variable} is not valid")
        me = {"name": options.service, "version": "1.0"}
        return {"result": {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": me}}
    if method == "tools/list":
        schema = {"type": "object", "properties": properties, "required": list(properties)}
        return {"result": {"tools": [{"name": name, "description": description, "inputSchema": schema}]}}
    if method == "tools/call" and params["name"] == name:
        try:
            text, failed = call(options, params["arguments"]), False
        except (LookupError, TypeError, ValueError) as error:
            text, failed = str(error), True
        return {"result": {"content": [{"type": "text", "text": text}], "isError": failed}}
    if method == "tools/call":
        return {"error": {"code": -32602, "message": "Unknown tool"}}
    return {"result": {}} if method == "ping" else {"error": {"code": -32601, "message": "Method not found"}}


if __name__ == "__main__":
    options = parser.parse_args()
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(newline="\n")  # the lesson shows these lines, which Windows would end with \r\n
    for request in map(json.loads, sys.stdin):
        if "id" in request:
            reply = answer(options, request["method"], request.get("params", {}))
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
