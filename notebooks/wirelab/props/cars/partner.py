"""Starting the car-hire partner's API, and giving it a bad day."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from wirelab.exercises.own_requests import own_client
from wirelab.processes.background import Server, start_server

NAME = "Partner"


def start_partner() -> Server:
    """Start the API in the background. Its address is the `origin` of what this returns."""
    server = start_server(Path(__file__).with_name("api.py"), name=NAME, quiet=True)  # it has no /mcp
    print(f"{NAME:<14} {server.origin}  (a REST API, for a firm that does not exist)")
    return server


@contextmanager
def simulate(partner: Server, key: str = "agency-key", **trouble: object) -> Iterator[None]:
    """For a while, the search for cars is `slow=True` or answers with a `status`, for those who use this key.

    Or the API is `all_down`, or every car is some cents `dearer`, or a hire is made and the API `loses_reply`.
    """
    url, headers = f"{partner.origin}/simulate/trouble", {"X-Api-Key": key}
    own_client().put(url, headers=headers, json=trouble).raise_for_status()
    try:
        yield
    finally:
        own_client().put(url, headers=headers, json={})
