"""The floor: the least that a server on the official SDK can do. python floor.py PORT|stdio"""

import sys

import uvicorn
import uvloop
from mcp.server import MCPServer

server = MCPServer("Floor", log_level="WARNING")


@server.tool(structured_output=False)
async def cerca_voli(origine: str, destinazione: str) -> str:
    return "[]"


if sys.argv[1] == "stdio":
    uvloop.run(server.run_stdio_async())
else:
    uvicorn.run(server.streamable_http_app(), port=int(sys.argv[1]), log_level="warning")
