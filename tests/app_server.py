"""A stdio server of 2025-11-25 with no SDK, so that it starts at once. Its argument, in JSON, replaces its answers."""

import json
import os
import sys

URI, MIME_TYPE = "ui://test/page", "text/html;profile=mcp-app"
TOOLS = [
    {"name": "show", "inputSchema": {"type": "object"}, "_meta": {"ui": {"resourceUri": URI}}},
    {"name": "paga_posto", "inputSchema": {"type": "object"}, "_meta": {"ui": {"visibility": ["model"]}}},
    {"name": "crash", "inputSchema": {"type": "object"}},
]
RESULTS = {
    "initialize": {"protocolVersion": "2025-11-25", "capabilities": {}, "serverInfo": {"name": "t", "version": "1"}},
    "tools/list": {"tools": TOOLS},
    "resources/read": {"contents": [{"uri": URI, "mimeType": MIME_TYPE, "text": "<p>Hello"}]},
    "tools/call": {"content": [{"type": "text", "text": str(os.getpid())}]},
}


def command(results=None, **content):
    """What runs it, with these results by method (and cursor), and these fields in its resource."""
    changed = {"resources/read": {"contents": [RESULTS["resources/read"]["contents"][0] | content]}}
    return [sys.executable, "-S", __file__, json.dumps(changed | (results or {}))]


if __name__ == "__main__":
    results = RESULTS | json.loads(sys.argv[1])
    for request in map(json.loads, sys.stdin):
        params = request.get("params", {})
        if params.get("name") == "crash":
            sys.exit("Out of luck")
        if "id" in request:
            result = results.get(request["method"] + params.get("cursor", ""))
            outcome = {"result": result} if result else {"error": {"code": -32601, "message": "Method not found"}}
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"]} | outcome), flush=True)
