"""The `travel-mcp` command. Heavy imports wait until the arguments are known to be good."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from platformdirs import user_data_path

from travel_mcp.kinds import KINDS


def port(text: str) -> int:
    if not 0 <= int(text) <= 65535:
        raise ValueError(text)
    return int(text)


def parse(arguments: Sequence[str] | None = None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="travel-mcp", description="FlightService and HotelService.")
    commands = parser.add_subparsers(dest="command", required=True)

    serve = commands.add_parser("serve", help="run both services, on ports 8001 and 8002, or one of them")
    serve.add_argument("service", nargs="?", choices=KINDS, help="only this service")
    transport = serve.add_mutually_exclusive_group()
    transport.add_argument("--port", type=port, metavar="N", help="listen on this port; 0 takes any free one")
    transport.add_argument("--stdio", action="store_true", help="talk over stdin and stdout, for a desktop host")

    load = commands.add_parser("load", help="replace the flights or the hotels with the rows of a CSV file")
    load.add_argument("table", choices=KINDS)
    load.add_argument("file", type=Path)

    for command in (serve, load):
        command.add_argument(
            "--data-dir",
            type=Path,
            default=user_data_path("mcp-wire-lab", appauthor=False),
            metavar="DIR",
            help="the folder of the catalogue and the bookings (default: %(default)s)",
        )
    options = parser.parse_args(arguments)
    if options.command == "serve" and not options.service and (options.stdio or options.port is not None):
        serve.error("--port and --stdio are for one service: name flights or hotels")
    return options


def main() -> None:
    options = parse()
    from travel_mcp.folder import DataError

    try:
        if options.command == "serve":
            from travel_mcp.serve import run
        else:
            from travel_mcp.load import run
        run(options)
    except (DataError, OSError) as error:
        sys.exit(f"travel-mcp: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
