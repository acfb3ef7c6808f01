"""Requests to a server that may be slow, endless or no MCP server at all, bounded in time and in bytes."""

import ipaddress
from collections.abc import Iterator
from concurrent.futures import Future
from functools import cache
from threading import Thread
from typing import Any

import httpx

from wirelab import wire

REPLY_BYTES = 8 * 1024 * 1024
_certificates = cache(httpx.create_ssl_context)


class NoReply(Exception):
    """Nothing came that could be judged. The message says why, and starts in lower case."""


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _read(http: httpx.Client, verb: str, url: httpx.URL, options: dict[str, Any]) -> httpx.Response:
    heard = bytearray()
    with http.stream(verb, url, **options) as response:

        def chunks() -> Iterator[bytes]:
            for chunk in response.iter_raw():  # never decompressed, so the limit holds
                heard.extend(chunk)
                if len(heard) > REPLY_BYTES:
                    raise NoReply(f"the reply passed {REPLY_BYTES // 2**20} MiB without ending.")
                yield chunk

        # A server may leave its stream open after the answer.
        any("result" in message or "error" in message for message in wire._messages(response, chunks()))
    response.headers.pop("content-encoding", None)
    return httpx.Response(
        response.status_code, headers=response.headers, content=bytes(heard), request=response.request
    )


def probe(verb: str, url: httpx.URL, seconds: float, **options: Any) -> httpx.Response:
    """The reply, up to its answer, within `seconds` in all. Redirects are not followed."""
    options["headers"] = httpx.Headers(options.get("headers"))
    options["headers"]["Accept-Encoding"] = "identity"
    reply: Future[httpx.Response] = Future()

    def work() -> None:
        try:
            reply.set_result(_read(http, verb, url, options))
        except Exception as error:
            reply.set_exception(error)

    # httpx's own timeout starts afresh with each byte, so a trickle would never reach it.
    with httpx.Client(trust_env=not is_loopback(url.host), timeout=seconds, verify=_certificates()) as http:
        Thread(target=work, daemon=True).start()
        try:
            return reply.result(seconds)
        except (TimeoutError, httpx.TimeoutException) as error:
            raise NoReply(f"no answer came within {seconds:.2g} seconds. Look in the server's log.") from error
        except httpx.ConnectError as error:
            raise NoReply(f"could not connect ({error}). Is the server running, and at this address?") from error
        except (httpx.HTTPError, UnicodeError) as error:
            raise NoReply(f"no whole HTTP reply came ({error}). Is this the right port, and scheme?") from error
