"""The `travel-mcp` command. Heavy imports wait until the arguments are known to be good."""

import argparse
import gc
import io
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import urlsplit

from travel_mcp.kinds import KINDS
from travel_mcp.serving.addresses import LOOPBACK, is_loopback, is_plain_url, is_secure
from travel_mcp.storage import DEFAULT_FOLDER


def port(text: str) -> int:
    if not 0 <= int(text) <= 65535:
        raise ValueError(text)
    return int(text)


def url(text: str) -> str:
    if not is_plain_url(text):
        raise argparse.ArgumentTypeError("give a URL like https://example.com/path, with no user name or query")
    if not is_secure(text):
        raise argparse.ArgumentTypeError(f"{text} must be https: plain http is safe only on loopback")
    return text


def scope_prefix(text: str) -> str:
    if not re.fullmatch(r"[\w.:/~%@+=-]*", text, re.ASCII):  # it goes into a header
        raise argparse.ArgumentTypeError("give what comes before travel:search, like https://example.com/mcp/")
    return text


def conflict(options: argparse.Namespace) -> str | None:
    """What is wrong with these options of `serve`, taken together."""
    if not options.service and (options.stdio or options.port is not None):
        return "--port and --stdio are for one service: name flights or hotels"
    if not options.service and (options.public_url or options.audience):
        return "--public-url and --audience are for one service: name flights or hotels"
    if options.stdio and (options.issuer or options.public_url or options.host != LOOPBACK):
        return "--issuer, --host and --public-url are for HTTP, and do nothing with --stdio"
    if (options.audience or options.scope_prefix) and not options.issuer:
        return f"{'--audience' if options.audience else '--scope-prefix'} needs --issuer"
    for host in (options.host, urlsplit(options.public_url).hostname if options.public_url else LOOPBACK):
        if not is_loopback(host) and not options.issuer:
            return f"{host!r} is beyond loopback, where anybody could book and cancel. Add --issuer URL"
    if not is_loopback(options.host) and not options.public_url:
        return "--host beyond loopback needs --public-url, the https address that clients will use"
    return None


def parse(arguments: Sequence[str] | None = None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="travel-mcp", description="FlightService and HotelService.")
    commands = parser.add_subparsers(dest="command", required=True)

    ports = " and ".join(str(kind.port) for kind in KINDS.values())
    serve = commands.add_parser("serve", help=f"run both services, on ports {ports}, or one of them")
    serve.add_argument("service", nargs="?", choices=KINDS, help="only this service")
    transport = serve.add_mutually_exclusive_group()
    transport.add_argument("--port", type=port, metavar="N", help="listen on this port; 0 takes any free one")
    transport.add_argument("--stdio", action="store_true", help="talk over stdin and stdout, for a desktop host")
    access = serve.add_argument_group("authorization, and serving other machines")
    access.add_argument("--issuer", type=url, metavar="URL", help="require tokens from this OAuth issuer")
    access.add_argument("--host", default=LOOPBACK, help="listen on this address (default: %(default)s)")
    access.add_argument("--public-url", type=url, metavar="URL", help="the URL that clients use, behind a proxy")
    access.add_argument("--audience", metavar="AUD", help="the audience of its tokens (default: the service's URL)")
    access.add_argument(
        "--scope-prefix", type=scope_prefix, default="", metavar="TEXT", help="what the issuer puts before a scope"
    )

    load = commands.add_parser("load", help="replace the flights or the hotels with the rows of a CSV file")
    load.add_argument("table", choices=KINDS)
    load.add_argument("file", type=Path)
    load.add_argument("--encoding", metavar="NAME", help="the file's encoding, if not UTF-8, UTF-16 or Windows-1252")

    bookings = commands.add_parser("bookings", help="list every user's bookings, or cancel one")
    bookings.add_argument("--cancel", metavar="ID", help="cancel this booking, such as BK-1, whoever made it")

    for command in (serve, load, bookings):
        command.add_argument(
            "--data-dir",
            type=Path,
            default=DEFAULT_FOLDER,
            metavar="DIR",
            help="the folder of the catalogue and the bookings (default: %(default)s)",
        )
    options = parser.parse_args(arguments)
    if options.command == "serve" and (message := conflict(options)):
        serve.error(message)
    return options


def main() -> None:
    options = parse()
    from travel_mcp.folder import DataError

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # not every terminal can spell Łódź
    try:
        if options.command == "serve":
            gc.disable()  # until `run_loop`: imports make many objects and no garbage
            from travel_mcp.serving.serve import run
        elif options.command == "load":
            from travel_mcp.loading.load import run
        else:
            from travel_mcp.admin import run
        run(options)
    except (DataError, OSError) as error:
        sys.exit(f"travel-mcp: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
