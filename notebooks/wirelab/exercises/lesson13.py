import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import zip_longest
from pathlib import Path
from tempfile import TemporaryDirectory
from uuid import uuid4

import httpx

from travel_mcp.folder import CATALOGUE, SHIPPED
from travel_mcp.kinds import HOTELS
from travel_mcp.loading.load import load
from wirelab.course import evidence
from wirelab.course.checking import exercise
from wirelab.course.trial import Trial, code, trial
from wirelab.course.verdicts import NotYet
from wirelab.exercises.own_requests import OWN, ask, is_own, own_client, running
from wirelab.processes.background import Server
from wirelab.props.rewind import rewind
from wirelab.wire import Exchange, Message
from wirelab.wire.frames import fields

YES = {"action": "accept", "content": {"confirm": True}}
TUNNELS = [httpx.ReadError, httpx.ConnectError, httpx.ReadTimeout]


class Guest:
    """Somebody with a name of their own, so that HotelService's ledger shows what was booked for them."""

    def __init__(self) -> None:
        self.hotels = running("HotelService")
        self.name = f"Guest {uuid4().hex[:8]}"

    def order(self, hotel: str, rooms: int = 1) -> Message:
        return {"id_hotel": hotel, "ospite": self.name, "camere": rooms}

    def book(self, arguments: Message) -> Message:
        params: Message = {"name": "prenota_hotel", "arguments": arguments}
        result = ask(self.hotels, "tools/call", params, id=OWN, capabilities={"elicitation": {}}).result
        if result["resultType"] != "input_required":
            return result
        replies = dict.fromkeys(result["inputRequests"], YES)
        params |= {"inputResponses": replies, "requestState": result["requestState"]}
        return ask(self.hotels, "tools/call", params, id=f"{OWN}-yes", capabilities={"elicitation": {}}).result


@contextmanager
def passing_guest() -> Iterator[Guest]:
    """Their rooms go back on sale afterwards, so that checking never fills the hotel."""
    guest = Guest()
    try:
        yield guest
    finally:
        rewind(own_client(), guest.hotels, "hotels", guest.name)


@contextmanager
def _price_rise(hotels: Server) -> Iterator[Callable[[], object]]:
    """A function that makes HT-204 dearer, until the block ends."""
    assert hotels.data_dir
    served = hotels.data_dir / CATALOGUE
    with TemporaryDirectory(dir=hotels.data_dir, ignore_cleanup_errors=True) as folder:
        rows, dearer, usual = (Path(folder, name) for name in ("hotels.csv", CATALOGUE, "usual"))

        def rise() -> None:
            rows.write_bytes(re.sub(rb"(?m)^(HT-204,.*,)", rb"\g<1>1", (SHIPPED / "hotels.csv").read_bytes()))
            shutil.copy(served, dearer)
            load(HOTELS, rows, Path(folder))
            served.rename(usual)  # Windows will not replace an open catalogue, but does let it be moved
            dearer.rename(served)

        try:
            yield rise
        finally:
            if usual.exists():
                served.rename(dearer)
                usual.rename(served)


def _questions(call: Exchange) -> list[str]:
    """What the server asked during a call, in either revision."""
    asked = [*fields(call.result.get("inputRequests")).values(), *call.messages]
    return [request["params"]["message"] for request in asked if request.get("method") == "elicitation/create"]


def _replies(exchange: Exchange) -> list[object]:
    """What the client said in the user's name, in either revision."""
    if "result" in exchange.request:
        return [exchange.request["result"]]
    return list(fields(exchange.params.get("inputResponses")).values())


def _means(reply: object) -> bool | str | None:
    """What `ask_user` must have returned, for this reply to be true."""
    match reply:
        case {"action": "accept", "content": {"confirm": True}}:
            return True
        case {"action": "decline"}:
            return False
        case {"action": "cancel"}:
            return None
    return "nothing"


def _gist(result: object) -> object:
    """What a result says, however its client spells the parts that it leaves out."""
    blocks = content if isinstance(content := fields(result).get("content"), list) else []
    texts = [fields(block).get("text") for block in blocks]
    return texts, bool(fields(result).get("isError")), fields(result).get("structuredContent")


def _host(
    book_room: Callable[..., object],
    order: Message,
    choice: bool | None,
    scene: str,
    meanwhile: Callable[[], object] | None = None,
) -> None:
    """Try one booking, with a user who makes this choice. `meanwhile` happens as they read their first question."""
    shown: list[object] = []

    def ask_user(message: object) -> bool | None:
        shown.append(message)
        if len(shown) > 3:
            raise NotYet("the user is asked again and again. Send their reply back once, with the `requestState`.")
        if meanwhile and len(shown) == 1:
            meanwhile()
        return choice

    tried = trial(book_room, dict(order), ask_user, call="book_room(order, ask_user)", seconds=20, rules=False)
    if shown:
        _require_true_replies(tried, choice)
    if not meanwhile:  # the first release's solution gives one id to all of its retries
        evidence.require_rules(tried.exchanges)
    calls = _calls(tried, order)
    if tried.error or any(call.error for call in calls):
        result = calls[-1].result
        keys = f" The last `result` has the keys {code(list(result))}." if result else ""
        if "inputRequests" in result and not shown:
            keys += f" Its `inputRequests` is {code(result['inputRequests'], 120)}."
        raise tried.wrong(scene + keys)
    questions = list(dict.fromkeys(question for call in calls for question in _questions(call)))
    for question, seen in zip_longest(questions, shown, fillvalue=...):
        if seen is ...:
            raise NotYet(f"the server asked {code(question)}, and the user was never asked that. {scene}")
        if question is ...:
            raise NotYet(f"the user was asked {code(seen)} when the server had no new question. {scene}")
        if not (isinstance(seen, str) and str(question) in seen):
            raise NotYet(f"the user was shown {code(seen)}. The server's own words were {code(question)}.")
    _require_final_result(tried, scene)
    if len(calls) > (needed := 1 + len(questions) * ("requestState" in calls[0].result)):
        raise NotYet(f"it called `prenota_hotel` {len(calls)} times, where {needed} would do. {scene}", calls[-1])


def _calls(tried: Trial, order: Message) -> list[Exchange]:
    """Its calls of a tool, each of which must take this order to HotelService."""
    if not (calls := tried.sent("tools/call")):
        raise tried.wrong("No call of `prenota_hotel` arrived.")
    for call in calls:
        if evidence.server_of(call) is not running("HotelService"):
            raise NotYet(f"it sent {evidence.named(call)}. Rooms are booked with HotelService, at `hotels.url`.", call)
        if (sent := (call.params.get("name"), call.params.get("arguments"))) != ("prenota_hotel", order):
            due = f"It should call `prenota_hotel` with {code(order)}."
            raise NotYet(f"it called {code(sent[0])} with {code(sent[1])}. {due}", call)
    return calls


def _require_true_replies(tried: Trial, choice: bool | None) -> None:
    for exchange in tried.exchanges:
        if untrue := [reply for reply in _replies(exchange) if _means(reply) is not choice]:
            due = code({True: YES, False: {"action": "decline"}, None: {"action": "cancel"}}[choice])
            raise NotYet(
                f"`ask_user` returned `{choice}`, and the server was told {code(untrue[0])}. Send {due}.", exchange
            )


def _require_final_result(tried: Trial, scene: str) -> None:
    last = tried.sent("tools/call")[-1]
    if last.result.get("resultType") == "input_required":
        due = "Call again with `inputResponses`, under the question's name, and the `requestState`."
        raise NotYet(f"the result of its last call is still `input_required`. {due}", last)
    if not last.result:
        raise tried.wrong("The server is still waiting for the user's reply.")
    if _gist(tried.value) != _gist(last.result):
        raise tried.wrong(f"{scene} It should have returned the last call's `result`: {code(last.result)}.")


@exercise(
    "13.1",
    task="Make `book_room` call `prenota_hotel`, put any question to `ask_user`, and return the final result.",
    hint="Use `call` and `answered`. Look at `resultType` first. Each value of `inputRequests` is a request, "
    'with the words in `["params"]["message"]`.',
    solution="""
        def book_room(order, ask_user):
            params = {"name": "prenota_hotel", "arguments": order}
            result = answer(call(hotels, params))["result"]
            number = 1
            while result["resultType"] == "input_required":
                [question] = result["inputRequests"].values()
                choice = ask_user(question["params"]["message"])
                reply = {True: YES, False: {"action": "decline"}, None: {"action": "cancel"}}[choice]
                number += 1
                result = answer(call(hotels, answered(params, result, reply), id=number))["result"]
            return result


        check("13.1", book_room)
    """,
)
def acts_as_host(book_room: Callable[..., object]) -> str:
    with passing_guest() as guest:
        agreed, refused, dismissed, unknown, dearer = (
            guest.order(*wanted) | {"chiave": uuid4().hex}
            for wanted in [("HT-204", 2), ("HT-208", 1), ("HT-213", 3), ("HT-0", 1), ("HT-204", 1)]
        )
        _host(book_room, agreed, True, "This user says yes.")
        _host(book_room, refused, False, "This user says no.")
        _host(book_room, dismissed, None, "This user closes the window.")
        _host(book_room, unknown, True, "This order is for a hotel that does not exist, so it brings no question.")
        _host(book_room, agreed, True, "This order has been booked already, so it brings no question.")
        with _price_rise(guest.hotels) as rise:
            _host(
                book_room,
                dearer,
                True,
                "The price rose while this user was deciding, so the server may ask again.",
                rise,
            )
    return "The server words the question, the person answers it, and the host only carries the two."


class Line:
    """A connection to HotelService for one purchase, on which the first few tries fail."""

    def __init__(self, guest: Guest, order: Message, losses: int, used: list[str]) -> None:
        self.guest, self.order, self.losses, self.used = guest, order, losses, used
        self.keys: list[str] = []
        self.errors: list[httpx.TransportError] = []
        self.result: Message | None = None

    def attempt(self, arguments: object) -> Message:
        self.keys.append(key := self._key_in(arguments))
        tries = len(self.keys)
        if self.result:
            raise NotYet(f"try {tries - 1} brought back a result, and `buy` tried again. Stop at the first result.")
        if tries > 3:
            raise NotYet("three tries failed, and `buy` made a fourth. Stop after three, and let the error through.")
        if key != self.keys[0]:
            sent = f"try 1 went with the `chiave` {code(self.keys[0])}, and try {tries} with {code(key)}"
            raise NotYet(f"{sent}, so the guest would pay twice. Send the same one with every try.")
        if key in self.used:
            raise NotYet(
                f"a second purchase went with the `chiave` {code(key)}, which had been used before, so it would book "
                "nothing. Make a fresh one each time `buy` is called, even for the very same `order`."
            )
        tunnel = TUNNELS[tries - 1]("connection lost") if tries <= self.losses else None
        if not isinstance(tunnel, httpx.ConnectError):
            # Under the guest's name, so that the keys of an earlier check are not held against this one.
            result = self.guest.book(self.order | {"chiave": f"{self.guest.name} {key}"[:100]})
        if tunnel:
            self.errors.append(tunnel)
            raise tunnel
        self.result = result
        return result

    def _key_in(self, arguments: object) -> str:
        others = dict(fields(arguments))
        key = others.pop("chiave", None)
        if others != self.order or key is None:
            raise NotYet(f"`attempt` was given {code(arguments)}. It needs {code(self.order)} with a `chiave` added.")
        if not isinstance(key, str) or not key:
            raise NotYet(f"the `chiave` was {code(key)}. It must be a string, with something in it.")
        return key


@exercise(
    "13.2",
    task="Make `buy` give the order a `chiave`, and try `attempt` up to three times.",
    hint="`str(uuid.uuid4())` makes a key that nobody has used. What matters is where you make it: "
    "once for each purchase, and not once for each try.",
    solution="""
        import uuid


        def buy(order, attempt):
            arguments = order | {"chiave": str(uuid.uuid4())}
            for tries_left in [2, 1, 0]:
                try:
                    return attempt(arguments)
                except httpx.TransportError:
                    if not tries_left:
                        raise


        check("13.2", buy)
    """,
)
def buys_once(buy: Callable[..., object]) -> str:
    used: list[str] = []
    with passing_guest() as guest:
        orders = {hotel: guest.order(hotel) for hotel in ("HT-204", "HT-0")}  # the same dict goes to each purchase
        for hotel, losses in [("HT-204", 0), ("HT-204", 2), ("HT-204", 1), ("HT-204", 3), ("HT-0", 0)]:
            line = Line(guest, guest.order(hotel), losses, used)
            tried = trial(buy, orders[hotel], line.attempt, call="buy(order, attempt)", seconds=30, leave_out=is_own)
            if not line.keys:
                raise tried.wrong("It never called `attempt`.")
            if tried.exchanges:
                raise tried.wrong("It should book through `attempt`, and send nothing itself.")
            if line.result:
                tried.expect(line.result, "That is what `attempt` returned.")
            elif len(line.keys) < 3:
                lost = f"`httpx.{type(line.errors[-1]).__name__}`"
                raise tried.wrong(f"It gave up after try {len(line.keys)} raised {lost}. Try up to three times.")
            elif tried.error not in line.errors:
                raise tried.wrong(
                    "All three tries failed, and the room may well be booked: let the last error through."
                )
            used.append(line.keys[0])
    return "One key for each purchase, the same for every try. A real client also waits between tries."
