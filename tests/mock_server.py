"""A small, sound MCP server written by hand, for tests to spoil in one way at a time.

Over HTTP, `spoil(turn)` may change a reply before it goes. Run as a script it speaks stdio, and its arguments are
Python to run before it serves and, with `message` and `reply`, before each reply is written.
"""

import json
import sys
from http.server import BaseHTTPRequestHandler

TOOL = {
    "name": "next_ferry",
    "description": "Find the next ferry from a port.",
    "inputSchema": {"type": "object", "properties": {"port": {"type": "string"}}, "required": ["port"]},
}
RESULTS = {
    "initialize": {
        "protocolVersion": "2025-11-25",
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "Ferries", "version": "1"},
    },
    "ping": {},
    "tools/list": {"tools": [TOOL]},
    "tools/call": {"content": [{"type": "text", "text": "At 09:30"}]},
}


def reply_to(message):
    if "id" not in message or "method" not in message:
        return None
    known = message["method"] in RESULTS
    outcome = {"result": RESULTS[message["method"]]} if known else {"error": {"code": -32601, "message": "No such"}}
    return json.loads(json.dumps({"jsonrpc": "2.0", "id": message["id"]} | outcome))


class Turn(BaseHTTPRequestHandler):
    """`method` is the message's, or else the verb. With `status` set to None, nothing more is written."""

    def serve(self):
        try:
            self.message = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        except ValueError:
            self.message = {"method": "broken"}
        self.method = self.message.get("method", self.command)
        self.server.heard.append(self.method)
        self.body = reply_to(self.message)
        self.status = 200 if self.body or self.command == "DELETE" else 202 if self.command == "POST" else 405
        self.reply_headers = {"Content-Type": "application/json"}
        if self.method == "broken":
            self.status = 400
        if "Origin" in self.headers:
            self.status = 403
        if self.method == "initialize":
            self.reply_headers["Mcp-Session-Id"] = "abc"
        try:
            self.server.spoil(self)
            if self.status:
                self.write()
        except OSError:
            pass  # the doctor hangs up on some

    do_POST = do_GET = do_DELETE = do_OPTIONS = serve

    def write(self):
        self.send_response(self.status)
        for name, value in self.reply_headers.items():
            self.send_header(name, value)
        self.end_headers()
        body = self.body if isinstance(self.body, str | bytes) else json.dumps(self.body) if self.body else ""
        self.wfile.write(body.encode() if isinstance(body, str) else body)

    def answer(self, status, body="", **headers):
        self.status, self.body = status, body
        self.reply_headers |= {name.replace("_", "-"): value for name, value in headers.items()}

    def log_message(self, *args):
        pass


if __name__ == "__main__":
    first, each = [*sys.argv[1:], "", ""][:2]
    end, flush = "\n", True
    exec(first)
    for line in sys.stdin:
        message = json.loads(line)
        reply = reply_to(message)
        exec(each)
        if reply:
            print(json.dumps(reply), end=end, flush=flush)
