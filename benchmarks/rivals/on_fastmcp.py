"""The search on FastMCP, with one shared connection and a cursor a call. python on_fastmcp.py PORT|stdio FILE"""

import sys

import duckdb
import uvicorn
import uvloop
from fastmcp import FastMCP

server = FastMCP("Flights")
db = duckdb.connect(sys.argv[2], read_only=True)
SQL = """SELECT id, origin, destination, class, seats, price::DOUBLE AS price FROM flights
         WHERE origin = ? AND destination = ? AND seats > 0 ORDER BY price, id LIMIT 50"""


@server.tool
def cerca_voli(origine: str, destinazione: str) -> list[dict]:
    with db.cursor() as cursor:
        rows = cursor.execute(SQL, [origine, destinazione]).fetchall()
        names = [column[0] for column in cursor.description]
    return [dict(zip(names, row, strict=True)) for row in rows]


if sys.argv[1] == "stdio":
    uvloop.run(server.run_async(show_banner=False, log_level="WARNING"))
else:
    uvicorn.run(server.http_app(), port=int(sys.argv[1]), log_level="warning")
