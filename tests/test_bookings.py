"""Booking over the wire: both services, both revisions."""

import shutil
import sqlite3
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from itertools import count

import duckdb
import httpx
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from tests import calls
from tests.calls import YES, text
from travel_mcp import folder, limits
from wirelab.processes import background
from wirelab.wire import answer, live
from wirelab.wire.client import STATELESS, WITH_SESSION, open_session, rpc, stateless

KEYS = (f"key-{n}" for n in count())
NO = {"action": "decline"}


def put_in_place(file, catalogue):
    catalogue.rename(catalogue.with_name(f"old-{next(KEYS)}"))  # Windows will not replace it while it is open
    file.rename(catalogue)


@dataclass
class Desk:
    """One service, behind words that suit flights and hotels alike."""

    http: httpx.Client
    server: background.Server
    kind: str
    noun: str  # as in prenota_volo
    who: str
    how_many: str
    stock: str
    item: str
    search: Callable[[], dict]

    @property
    def tool(self):
        return f"prenota_{self.noun}"

    def order(self, item=None, name="Ada", quantity=2, key=None):
        item, key = self.item if item is None else item, next(KEYS) if key is None else key
        return {f"id_{self.noun}": item, self.who: name, self.how_many: quantity, "chiave": key}

    def book(self, order, user=lambda question: YES, revision=STATELESS):
        """The call's result. `user` is given each question, and returns the reply."""
        if revision == WITH_SESSION:
            return self.on_the_stream(order, lambda question: {"result": user(question)})["result"]
        result = calls.call(self.http, self.server, self.tool, **order)
        while result["resultType"] == "input_required":
            [question] = result["inputRequests"].values()
            retry = calls.retry_params(self.tool, order, result, user(question["params"]))
            result = calls.send(self.http, self.server, retry)["result"]
        return result

    def on_the_stream(self, order, client, capabilities=None):
        url = self.server.url
        session = open_session(self.http, url, {"elicitation": {}} if capabilities is None else capabilities)
        request = rpc("tools/call", {"name": self.tool, "arguments": order}, id=2)
        with self.http.stream("POST", url, headers=session, json=request) as stream:
            for message in live(stream):
                if message.get("method") != "elicitation/create":
                    return message
                reply = {"jsonrpc": "2.0", "id": message["id"]} | client(message["params"])
                assert self.http.post(url, headers=session, json=reply).status_code == 202

    def cancel(self, booking_id):
        return calls.call(self.http, self.server, f"annulla_{self.noun}", id_prenotazione=booking_id)

    def on_sale(self):
        return {row["id"]: row[self.stock] for row in calls.rows(self.search())}

    def sql(self, statement):
        with closing(sqlite3.connect(self.server.data_dir / folder.LEDGER, isolation_level=None)) as db:
            return db.execute(statement).fetchall()

    def stored(self):
        return self.sql("SELECT * FROM bookings")

    def empty(self):
        self.sql("DELETE FROM bookings")
        self.sql("DELETE FROM taken")

    def replace_catalogue(self, statement):
        path = self.server.data_dir / folder.CATALOGUE
        draft = shutil.copyfile(path, path.with_name("changed.duckdb"))
        with duckdb.connect(draft) as db:
            db.execute(statement)
        put_in_place(draft, path)


@pytest.fixture(scope="module")
def desks(http, tmp_path_factory):
    data_dir = tmp_path_factory.mktemp("bookings")
    flights, hotels = (background.start_service(kind, data_dir, name=f"desk-{kind}") for kind in ("flights", "hotels"))

    def voli():
        return calls.call(http, flights, "cerca_voli", origine="Roma", destinazione="Parigi")

    def hotel():
        return calls.call(http, hotels, "cerca_hotel", citta="Parigi")

    yield {
        "flights": Desk(http, flights, "flights", "volo", "passeggero", "posti", "seats", "FL-101", voli),
        "hotels": Desk(http, hotels, "hotels", "hotel", "ospite", "camere", "rooms", "HT-202", hotel),
    }
    flights.stop()
    hotels.stop()


@pytest.fixture(params=["flights", "hotels"])
def desk(desks, request):
    desks[request.param].empty()
    return desks[request.param]


@pytest.fixture(params=[WITH_SESSION, STATELESS])
def revision(request):
    return request.param


def nobody(question):
    pytest.fail(f"The user was asked: {question['message']}")


def booked(result):
    assert not result.get("isError"), text(result)
    return result["structuredContent"]


def refusal(result):
    assert result["isError"]
    return text(result)


def test_the_user_is_told_what_and_how_much_and_a_yes_books_it(desk, revision):
    message, total = {
        "flights": ("Pay 240.00 EUR for 2 seats? FL-101: Roma to Parigi, Economy. In the name of Ada.", 240),
        "hotels": ("Pay 140.00 EUR for 2 rooms? HT-202: Pensione Mirto, Parigi, one night. In the name of Ada.", 140),
    }[desk.kind]
    before, questions = desk.on_sale(), []

    def user(question):
        questions.append(question)
        assert desk.stored() == []
        return YES

    booking = booked(desk.book(desk.order(), user, revision))
    [question] = questions
    assert question["message"] == message
    assert [field["type"] for field in question["requestedSchema"]["properties"].values()] == ["boolean"]
    assert booking.items() >= {"status": "confirmed", "item": desk.item, "quantity": 2, "total": total}.items()
    assert desk.on_sale() == before | {desk.item: before[desk.item] - 2}
    assert calls.read(desk.http, desk.server, f"{desk.kind}://bookings") == {"bookings": [booking]}


@pytest.mark.parametrize(
    ("reply", "says"),
    [
        (NO, "The user said no. Nothing was booked."),
        (NO | {"content": {"confirm": True}}, "The user said no."),
        ({"action": "accept", "content": {"confirm": False}}, "The user said no."),
        ({"action": "cancel"}, "The user dismissed the question. Nothing was booked."),
        ({"action": "accept"}, "no content"),
        ({"action": "accept", "content": {"confirm": "yes"}}, "does not match the requested schema"),
    ],
)
def test_anything_but_a_yes_stores_nothing_and_leaves_the_key_unused(desk, revision, reply, says):
    order = desk.order()
    assert says in refusal(desk.book(order, lambda question: reply, revision))
    assert desk.stored() == []
    assert booked(desk.book(order, revision=revision))["status"] == "confirmed"


@pytest.mark.parametrize("capabilities", [{}, {"elicitation": {"url": {}}}])
def test_a_client_that_cannot_be_asked_is_told_so(desk, capabilities):
    request = stateless("tools/call", {"name": desk.tool, "arguments": desk.order()}, capabilities=capabilities)
    response = desk.http.post(desk.server.url, **request)
    assert response.status_code == 400
    for message in (answer(response), desk.on_the_stream(desk.order(), nobody, capabilities)):
        assert message["error"]["code"] == -32021
        assert "must ask the user to confirm" in message["error"]["message"]
    assert desk.stored() == []


def test_a_client_that_fails_to_ask_is_told_so(desk):
    message = desk.on_the_stream(desk.order(), lambda question: {"error": {"code": -32601, "message": "No such thing"}})
    assert "could not ask the user (No such thing). Nothing was stored." in refusal(message["result"])
    assert desk.stored() == []


def test_a_yes_to_a_question_never_asked_does_not_count(desk):
    order = desk.order()
    params = calls.retry_params(desk.tool, order, calls.call(desk.http, desk.server, desk.tool, **order))
    del params["requestState"]
    assert calls.send(desk.http, desk.server, params)["result"]["resultType"] == "input_required"
    assert "unknown argument 'answer'" in refusal(desk.book(order | {"answer": YES}, nobody))
    assert desk.stored() == []


def test_a_retry_returns_the_first_booking_even_when_that_took_the_last_one(desk, revision):
    order = desk.order(quantity=desk.on_sale()[desk.item])
    first = booked(desk.book(order))
    assert desk.item not in desk.on_sale()
    assert booked(desk.book(order, nobody, revision)) == first
    assert len(desk.stored()) == 1


@pytest.mark.parametrize("other", [{"name": "Grace"}, {"quantity": 1}, {"item": "XX-1"}])
def test_a_key_with_other_arguments_is_refused(desk, revision, other):
    first = booked(desk.book(desk.order(key="once")))
    stored = desk.stored()
    assert f"already used for {first['id']}" in refusal(desk.book(desk.order(key="once", **other), nobody, revision))
    assert desk.stored() == stored


def test_cancelling_gives_back_once_and_an_old_yes_cannot_undo_it(desk):
    before, order = desk.on_sale(), desk.order()
    yes = calls.retry_params(desk.tool, order, calls.call(desk.http, desk.server, desk.tool, **order))
    booking = booked(calls.send(desk.http, desk.server, yes)["result"])
    cancelled = booking | {"status": "cancelled"}
    assert booked(desk.cancel(booking["id"])) == booked(desk.cancel(booking["id"])) == cancelled
    assert booked(calls.send(desk.http, desk.server, yes)["result"]) == cancelled
    assert desk.on_sale() == before


def test_each_service_keeps_to_its_own_bookings_and_keys(desks):
    flights, hotels = desks.values()
    flights.empty()
    seat, room = (booked(desk.book(desk.order(key="trip"))) for desk in (flights, hotels))
    assert "You have no hotel booking" in refusal(hotels.cancel(seat["id"]))
    assert calls.read(hotels.http, hotels.server, "hotels://bookings") == {"bookings": [room]}
    assert calls.read(flights.http, flights.server, "flights://bookings") == {"bookings": [seat]}


def test_bad_orders_are_refused_before_the_user_is_asked(desk, revision):
    long = "x" * (limits.TEXT_LENGTH + 1)
    bad = [
        *(({"quantity": n}, f"{desk.how_many}: ") for n in (0, -1, limits.QUANTITY + 1, 10**30, 1.5, "2", True, None)),
        ({"quantity": limits.QUANTITY}, f"{desk.stock} left, and you asked for {limits.QUANTITY}"),
        *(({"item": item}, "Use an id from a search") for item in ("XX-1", "' OR 1=1 --", "a\0b")),
        *(({"item": item}, f"id_{desk.noun}: ") for item in ("", long)),
        *(({"name": name}, f"{desk.who}: ") for name in ("", long, 7)),
        *(({"name": name}, "one line of visible text") for name in (" ", "\u200c", "A\nFree", "A\u2028B", "A\u202eB")),
        *(({"key": key}, "chiave: ") for key in ("", long)),
    ]
    for change, says in bad:
        assert says in refusal(desk.book(desk.order(**change), nobody, revision)), change
    assert desk.stored() == []


def test_names_are_kept_as_people_write_them(desk):
    names = ["Niccolò D'Amico", "山田\u3000太郎", "Jean\u00a0Luc", "علی\u200cرضا", "ශ්\u200dරී", "{name} %s", "x" * 200]
    for name in names:
        assert booked(desk.book(desk.order(name=name, quantity=1)))["name"] == name


def test_an_unknown_booking_id_cancels_nothing(desk):
    assert booked(desk.book(desk.order()))["id"] == "BK-1"
    stored = desk.stored()
    assert "You have no" in refusal(desk.cancel("BK-2"))
    for booking_id in ("1", "BK-01", "BK--1", "BK-1\n", "BK-١", "BK-" + "9" * 30, desk.item):
        assert "is not a booking id" in refusal(desk.cancel(booking_id))
    assert desk.stored() == stored


def test_a_request_state_is_good_only_unaltered_and_for_its_own_call(desk):
    order = desk.order()
    yes = calls.retry_params(desk.tool, order, calls.call(desk.http, desk.server, desk.tool, **order))
    state = yes["requestState"]
    flipped = state[:40] + ("B" if state[40] == "A" else "A") + state[41:]
    changes = [{"requestState": altered} for altered in (flipped, state[:-8], state + "AAAA", "{}")]
    changes += [{"arguments": order | other} for other in ({desk.how_many: 3}, {desk.who: "Eve"}, {"chiave": "again"})]
    for change in changes:
        error = calls.send(desk.http, desk.server, yes | change)["error"]
        assert (error["code"], error["message"]) == (-32602, "Invalid or expired requestState")
    assert desk.stored() == []
    assert booked(calls.send(desk.http, desk.server, yes)["result"])["quantity"] == 2


@pytest.fixture
def change_catalogue(desk):
    path = desk.server.data_dir / folder.CATALOGUE
    original = shutil.copyfile(path, path.with_name("original.duckdb"))
    yield desk.replace_catalogue
    put_in_place(original, path)


def test_a_yes_never_pays_a_price_that_the_user_did_not_see(desk, revision, change_catalogue):
    seen = []

    def slow_user(question):
        seen.append(question["message"])
        if len(seen) == 1:
            change_catalogue(f"UPDATE {desk.kind} SET price = 500.01 WHERE id = '{desk.item}'")
        assert desk.stored() == []
        return YES

    order = desk.order()
    result = desk.book(order, slow_user, revision)
    if revision == WITH_SESSION:  # 2026-07-28 asks again by itself
        assert "changed while the user was deciding" in refusal(result)
        result = desk.book(order, slow_user, revision)
    assert len(seen) == 2 and seen[1].startswith("Pay 1000.02 EUR")
    assert booked(result)["total"] == 1000.02


def test_a_row_that_goes_while_the_user_decides_is_not_booked(desk, revision, change_catalogue):
    def slow_user(question):
        change_catalogue(f"DELETE FROM {desk.kind} WHERE id = '{desk.item}'")
        return YES

    assert "There is no" in refusal(desk.book(desk.order(), slow_user, revision))
    assert desk.stored() == []


def test_a_question_holds_nothing_back_and_survives_other_sales(desk, revision):
    def after_selling(quantity):
        return lambda question: booked(desk.book(desk.order(quantity=quantity))) and YES

    assert booked(desk.book(desk.order(), after_selling(1), revision))["quantity"] == 2
    result = desk.book(desk.order(), after_selling(desk.on_sale()[desk.item] - 1), revision)
    assert f"has 1 {desk.stock[:-1]} left, and you asked for 2" in refusal(result)
    assert desk.on_sale()[desk.item] == 1


@pytest.mark.parametrize("total", [limits.PAGE_ROWS, 2 * limits.PAGE_ROWS + 1])
def test_the_bookings_resource_is_paged_newest_first_and_never_cached(desk, total):
    desk.sql(f"""WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {total})
                 INSERT INTO bookings (kind, owner, key, item, description, name, quantity, cents)
                 SELECT '{desk.kind}', 'local', i, 'XX-1', '', 'Ada', 1, 100 FROM n""")
    uri, pages = f"{desk.kind}://bookings", []
    while uri:
        result = answer(desk.http.post(desk.server.url, **stateless("resources/read", {"uri": uri})))["result"]
        assert (result["ttlMs"], result["cacheScope"]) == (0, "private")
        page = calls.read(desk.http, desk.server, uri)
        pages.append([booking["id"] for booking in page["bookings"]])
        uri = page.get("older")
        booked(desk.book(desk.order()))  # a new booking must not shift the later pages
    ids = [f"BK-{n}" for n in range(total, 0, -1)]
    assert pages == [ids[start : start + limits.PAGE_ROWS] for start in range(0, total, limits.PAGE_ROWS)]


def test_annotations_say_what_the_tools_do(desk):
    tools = answer(desk.http.post(desk.server.url, **stateless("tools/list")))["result"]["tools"]
    hints = {tool["name"].partition("_")[0]: tool["annotations"] for tool in tools}
    writes = {"readOnlyHint": False, "idempotentHint": True, "openWorldHint": False}
    assert hints == {
        "cerca": {"readOnlyHint": True, "openWorldHint": False},
        "prenota": writes | {"destructiveHint": False},
        "annulla": writes | {"destructiveHint": True},
    }
    [schema] = [tool["inputSchema"] for tool in tools if tool["name"] == desk.tool]
    assert list(schema["properties"]) == schema["required"] == list(desk.order())


# Few keys and large quantities, so that clashes and sell-outs are common.
STEP = st.tuples(
    st.sampled_from(["yes", "yes", "no", "retry", "cancel"]),
    st.sampled_from(["flights", "hotels"]),
    st.sampled_from("abcd"),
    st.integers(0, 1),
    st.sampled_from([1, 3, 4, 8]),
)


@settings(max_examples=15, phases=[Phase.generate])  # shrinking over HTTP takes minutes
@given(st.lists(STEP, min_size=12, max_size=20))
def test_bookings_retries_and_cancellations_agree_with_a_model(desks, steps):
    desks["flights"].empty()
    stock = {"flights": {"FL-101": 12, "FL-102": 4}, "hotels": {"HT-202": 8, "HT-203": 10}}
    model = {}  # (service, key) -> booking

    def left(item, kind):
        live = [booking for booking in model.values() if (booking["item"], booking["status"]) == (item, "confirmed")]
        return stock[kind][item] - sum(booking["quantity"] for booking in live)

    for action, kind, key, which, quantity in steps:
        desk, item, earlier = desks[kind], list(stock[kind])[which], model.get((kind, key))
        if action == "cancel" and earlier:
            earlier["status"] = "cancelled"
            assert booked(desk.cancel(earlier["id"])) == earlier
        else:
            if action == "retry" and earlier:
                item, quantity = earlier["item"], earlier["quantity"]
            reply = NO if action == "no" else YES
            result = desk.book(desk.order(item, quantity=quantity, key=key), lambda question, reply=reply: reply)
            if earlier and (earlier["item"], earlier["quantity"]) == (item, quantity):
                assert booked(result) == earlier
            elif earlier:
                assert "already used" in refusal(result)
            elif quantity > left(item, kind):
                assert f"has {left(item, kind)} " in refusal(result)
            elif action == "no":
                assert "said no" in refusal(result)
            else:
                new = {"id": f"BK-{len(model) + 1}", "status": "confirmed", "item": item, "quantity": quantity}
                assert booked(result).items() >= new.items()
                model[kind, key] = booked(result)
        on_sale = desk.on_sale()
        assert all(on_sale.get(item, 0) == left(item, kind) for item in stock[kind])
    for kind, desk in desks.items():
        newest_first = [booking for (service, _), booking in reversed(model.items()) if service == kind]
        assert calls.read(desk.http, desk.server, f"{kind}://bookings")["bookings"] == newest_first
