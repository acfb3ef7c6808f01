from collections.abc import Callable

import httpx

from wirelab import wire
from wirelab.checking import NotAttempted, NotYet, exercise
from wirelab.client import open_session, rpc
from wirelab.diagnosis import explain
from wirelab.exercises.judging import exchange, result_of, rows_of
from wirelab.wire import Message

LAYERS = {"http": "HTTP", "json-rpc": "JSON-RPC", "tool": "tool", "none": None}


@exercise(
    "07.1",
    task='Replace each `...` with "HTTP", "JSON-RPC", "tool" or None.',
    hint="Walk each request in from the outside. Are the address and headers right for that server? Is `method` "
    "one of MCP's, with the `params` that it needs? Only then do the arguments matter.",
    solution="""
        predictions = {"a": "JSON-RPC", "b": "tool", "c": "HTTP", "d": None, "e": "JSON-RPC", "f": "HTTP"}

        check("07.1", predictions, replies)
    """,
)
def predicts_the_layers(predictions: dict[str, object], replies: dict[str, object]) -> str:
    if all(prediction is ... for prediction in predictions.values()):
        raise NotAttempted
    if not replies:
        raise NotYet("`replies` is empty. Run the cell that sends the six requests again.")
    causes = []
    for letter, reply in replies.items():
        if (prediction := predictions.get(letter, ...)) is ...:
            raise NotYet(f"`{letter}` has no prediction.")
        if (layer := str(prediction).lower()) not in LAYERS:
            raise NotYet(f'`{prediction!r}` is not a layer. Choose "HTTP", "JSON-RPC", "tool" or None.')
        found = explain(exchange(reply))
        if LAYERS[layer] != found.layer:
            raise NotYet(f"you said {prediction} for `{letter}`, but {found.text} Which layer is that, if any?")
        causes.append(f"{letter}. {found}")
    return "\n".join(["Here is what happened to each.", *causes])


@exercise(
    "07.2",
    task="Copy the broken request, mend it, and keep its reply in `mended`.",
    hint="Two faults are HTTP's, two are JSON-RPC's and one is the tool's. `open_session(http, hotels.url)` gives "
    "the right headers, and a tool error lists the arguments that the tool takes.",
    solution="""
        mended = http.post(
            hotels.url,
            headers=open_session(http, hotels.url),
            json=request("tools/call", name="cerca_hotel", arguments={"citta": "Parigi"}),
        )

        check("07.2", mended)
    """,
)
def mends_the_request(mended: object) -> str:
    reply = exchange(mended, to="HotelService", method="tools/call")
    result = result_of(reply)
    if wire.sent(reply)["params"]["name"] != "cerca_hotel" or {row["city"] for row in rows_of(result)} != {"Parigi"}:
        raise NotYet("that request works, but your colleague wanted `cerca_hotel` to find the hotels in Parigi.")
    return "The slash and the session were HTTP's, the method and the string JSON-RPC's, and `city` the tool's."


@exercise(
    "07.3",
    task="Make `send` post the message, recover from a lost session, and return the response.",
    hint="Post first. Only if the status is 404, call `open_session`, put what it returns into `headers` with "
    "`headers.update(...)`, and post again.",
    solution="""
        def send(url, headers, message):
            response = http.post(url, headers=headers, json=message)
            if response.status_code == 404:
                headers.update(open_session(http, url))
                response = http.post(url, headers=headers, json=message)
            return response


        check("07.3", send, flights.url)
    """,
)
def recovers(send: Callable[[str, dict[str, str], Message], object], url: str) -> str:
    def session_of(reply: httpx.Response) -> object:
        return reply.request.headers.get("mcp-session-id")

    with httpx.Client(trust_env=False) as http:
        try:
            headers = open_session(http, url)
        except httpx.TransportError as error:
            raise NotYet("the server is not answering. Run the cell that starts it, then check again.") from error
        first = headers["Mcp-Session-Id"]
        try:
            if (returned := send(url, headers, rpc("ping", id=2))) is ...:
                raise NotAttempted
            if session_of(exchange(returned, method="ping")) != first:
                raise NotYet("the session was alive, and `send` did not use it. Try the one in `headers` first.")
            result_of(returned)
            for sabotage, message in [({"Accept": "text/html"}, rpc("ping", id=3)), ({}, rpc("tool/list", id=4))]:
                if session_of(exchange(send(url, headers | sabotage, message))) != first:
                    cause = "a 406" if sabotage else "a JSON-RPC error"
                    raise NotYet(f"`send` opened a new session after {cause}. Only a 404 says that one is lost.")
        finally:
            http.delete(url, headers=headers | {"Mcp-Session-Id": first})
        reply = exchange(send(url, headers, rpc("ping", id=5)))
        if session_of(reply) == first:
            raise NotYet("the check ended the session, and `send` returned a reply for the old id. Use a new one.")
        result_of(reply, method="ping")
        http.delete(url, headers=headers | {"Mcp-Session-Id": str(session_of(reply))})
    if httpx.Headers(headers).get("mcp-session-id") != session_of(reply):
        raise NotYet("it recovered, but the caller's `headers` lack the new id. Change that dict, with `update`.")
    return "Sending twice is safe here, because a server that answers 404 has not run the request."
