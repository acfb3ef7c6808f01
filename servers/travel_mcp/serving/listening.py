"""Sockets, uvicorn and the event loop: serving, whatever is served."""

import asyncio
import gc
import logging
import socket
from collections.abc import Callable, Coroutine, Mapping

import uvicorn
from starlette.types import ASGIApp
from uvicorn.loops.auto import auto_loop_factory

from travel_mcp.limits import KEEP_ALIVE_SECONDS
from travel_mcp.serving.connections import Connection


def log_to_stderr() -> None:
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s", datefmt="%H:%M:%S")


def listen(host: str, port: int) -> socket.socket:
    listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    # Without this, a reply sent in two writes waits 40 ms between them.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def run_loop(main: Coroutine[None, None, None]) -> None:
    """`asyncio.run`, on uvloop where there is one."""
    gc.freeze()  # what start-up built is there for good: spare the collector from visiting it
    gc.enable()
    with asyncio.Runner(loop_factory=auto_loop_factory()) as runner:
        runner.run(main)


def serve(apps: Mapping[socket.socket, ASGIApp], ready: Callable[[], None]) -> None:
    """Serve each app on its socket until interrupted, calling `ready` once they all answer."""
    servers = {
        listener: uvicorn.Server(
            uvicorn.Config(
                app,
                http=Connection,
                ws="none",
                log_config=None,
                log_level="warning",
                access_log=False,  # it costs a tenth of a search, and a careless client's URL may hold a token
                timeout_keep_alive=KEEP_ALIVE_SECONDS,
                timeout_graceful_shutdown=1,
            )
        )
        for listener, app in apps.items()
    }

    async def run() -> None:
        running = asyncio.gather(*(server.serve([listener]) for listener, server in servers.items()))
        while not running.done() and not all(server.started for server in servers.values()):
            await asyncio.sleep(0.002)
        if not running.done():
            ready()
        await running

    run_loop(run())
