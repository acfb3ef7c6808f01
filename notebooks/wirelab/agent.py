"""The agent that lesson 15 has you write, finished. Its exercises take their solutions from this file.

To hand it any servers that speak 2026-07-28:

    from wirelab.agent import run_agent
    from wirelab.model import choose_model
    from wirelab.sequence import sequence_diagram

    traffic = []
    http = httpx.Client(trust_env=False, event_hooks={"response": [traffic.append]})
    model = choose_model(record=traffic.append)  # the labelled stand-in, unless WIRELAB_MODEL_URL is set
    urls = [flights.url, hotels.url, trains.url]
    print(run_agent(http, urls, "Find a train from Roma to Milano.", model, ask=lambda question: False))
    sequence_diagram(traffic)

`ask(question)` is the human, and returns True for yes. It is also asked before any tool that may destroy
something, which is every tool whose annotations do not say otherwise: give a search `read_only_hint=True`.
"""

import warnings
from collections.abc import Callable, Iterator
from itertools import count

import httpx

from wirelab.display.markup import PlainError, visible
from wirelab.model import Model
from wirelab.rules.diagnosis import explain
from wirelab.wire import Message, parse_json, record
from wirelab.wire.client import STATELESS, stateless
from wirelab.wire.extensions import is_hidden_from_model
from wirelab.wire.quoting import brief

Ask = Callable[[str], bool]

YES = {"action": "accept", "content": {"confirm": True}}
NO = {"action": "decline"}
CAN_ASK: Message = {"elicitation": {}}
MOST_PAGES = 100
_ids = count(1)


class ServerError(PlainError):
    """A server cannot be used. The message says why."""


def offer(tool: Message) -> Message:
    """An MCP tool, as a chat endpoint wants it described."""
    function = {
        "name": tool["name"],
        "description": tool.get("description", ""),
        "parameters": tool["inputSchema"],
    }
    return {"type": "function", "function": function}


def list_tools(http: httpx.Client, url: str) -> Iterator[Message]:
    """A server's tools, from every page of its list, but for those that it keeps for its apps."""
    params: Message = {}
    for _ in range(MOST_PAGES):
        page = record(http.post(url, **stateless("tools/list", params, id=next(_ids))))
        if not isinstance(tools := page.result.get("tools"), list):
            raise ServerError(
                f"{url} gave no list of tools: {explain(page).text}\n"
                f"This agent speaks only {STATELESS}. `wirelab doctor {url}` shows what the server speaks."
            )
        yield from (tool for tool in tools if not is_hidden_from_model(tool) and _can_be_called(tool))
        if (cursor := page.result.get("nextCursor")) is None:
            return
        params = {"cursor": cursor}
    raise ServerError(f"{url} was still listing tools after {MOST_PAGES} pages.")


def _can_be_called(tool: Message) -> bool:
    """A client must leave out a tool that asks for a header which cannot be sent."""
    if "x-mcp-header" not in str(tool):
        return True
    from mcp.shared.inbound import find_invalid_x_mcp_header  # not before: the SDK takes a second to import

    if fault := find_invalid_x_mcp_header(tool.get("inputSchema")):
        warnings.warn(visible(f"The tool {brief(tool.get('name'))} is left out: {brief(fault, 300)}"), stacklevel=1)
    return not fault


def send(http: httpx.Client, tool: Message, arguments: Message, **more: object) -> Message:
    """The result of one tools/call. Other errors come back looking like a tool's own."""
    params = {"name": tool["name"], "arguments": arguments}
    params |= {name: value for name, value in more.items() if value is not None}
    try:
        request = stateless("tools/call", params, id=next(_ids), capabilities=CAN_ASK, tool=tool)
        response = http.post(tool["url"], **request)
        if result := record(response).result:
            return result
        why = record(response).error.get("message") or explain(response).text
    except ValueError as error:
        why = f"the arguments cannot be sent as JSON: {error}"
    except httpx.TransportError as error:
        why = f"no reply came ({error!r}), so the call may or may not have been carried out."
    return {"isError": True, "content": [{"type": "text", "text": str(why)}]}


def discover(http: httpx.Client, urls: list[str]) -> dict[str, Message]:
    tools = {}
    for url in urls:
        for tool in list_tools(http, url):
            if tool["name"] in tools:
                raise ValueError(f"Two servers offer a tool named {tool['name']!r}.")
            tools[tool["name"]] = tool | {"url": url}
    return tools


def call_tool(http: httpx.Client, tool: Message, arguments: Message, ask: Ask) -> str:
    hints = tool.get("annotations", {})
    may_destroy = not hints.get("readOnlyHint", False) and hints.get("destructiveHint", True)
    if may_destroy and not ask(f"Allow {tool['name']} with {arguments}?"):
        return "Error: the user did not allow this call."
    result = send(http, tool, arguments)
    if questions := result.get("inputRequests"):
        answers = {}
        for key, question in questions.items():
            agreed = ask(f"{tool['url']} asks: {question['params']['message']}")
            answers[key] = YES if agreed else NO
        state = result.get("requestState")
        result = send(http, tool, arguments, inputResponses=answers, requestState=state)
    if "content" not in result:
        return "Error: the server needs more input than this agent can give."
    text = "\n".join(block.get("text", "") for block in result["content"])
    return f"Error: {text}" if result.get("isError") else text


def run_agent(
    http: httpx.Client,
    urls: list[str],
    request: str,
    model: Model,
    ask: Ask,
    max_steps: int = 10,
) -> str:
    tools = discover(http, urls)
    offers = [offer(tool) for tool in tools.values()]
    chat = [{"role": "user", "content": request}]
    for _ in range(max_steps):
        message = model.reply(chat, offers)
        chat.append(message)
        if not message.get("tool_calls"):
            return str(message["content"])
        for call in message["tool_calls"]:
            name = call["function"]["name"]
            arguments = parse_json(call["function"]["arguments"])
            if name not in tools:
                text = f"Error: there is no tool named {name!r}."
            elif not isinstance(arguments, dict):
                text = f"Error: the arguments for {name} are not a JSON object."
            else:
                text = call_tool(http, tools[name], arguments, ask)
            chat.append({"role": "tool", "tool_call_id": call["id"], "content": text})
    last = chat[-1]["content"][:120]
    return f"Stopped at the step limit ({max_steps}). The last message began: {last}"
