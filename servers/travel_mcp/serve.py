"""`travel-mcp serve`: the services over HTTP or stdio."""

import socket
from argparse import Namespace

from starlette.types import ASGIApp

from travel_mcp import flights, hotels, limits, listening, store

SERVICES = {"flights": flights, "hotels": hotels}
PORTS = {"flights": 8001, "hotels": 8002}


def http_app(service: str, options: Namespace, port: int) -> ASGIApp:
    """One service, on the data folder in use, for a socket on this port."""
    app: ASGIApp = (
        SERVICES[service]
        .create()
        .streamable_http_app(
            max_request_body_size=limits.REQUEST_BYTES,
            max_sessions=limits.OPEN_SESSIONS,
            session_idle_timeout=limits.IDLE_SECONDS,
        )
    )
    return app


def run(options: Namespace) -> None:
    listening.log_to_stderr()
    store.use(options.data_dir)
    if options.stdio:
        SERVICES[options.service].create().run("stdio")
        return
    apps: dict[socket.socket, ASGIApp] = {}
    addresses = []
    for service in [options.service] if options.service else SERVICES:
        wanted = PORTS[service] if options.port is None else options.port
        try:
            listener = listening.listen(listening.LOOPBACK, wanted)
        except OSError as error:
            raise SystemExit(
                f"travel-mcp: cannot listen on port {wanted}: {error.strerror}. "
                f"Stop what is using it, or run: travel-mcp serve {service} --port N"
            ) from error
        port = listener.getsockname()[1]
        apps[listener] = http_app(service, options, port)
        addresses.append(f"{SERVICES[service].NAME:<14} http://{listening.LOOPBACK}:{port}/mcp")
    listening.serve(apps, ready=lambda: print(*addresses, sep="\n", flush=True))
