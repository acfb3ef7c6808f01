"""What a rule says when it is broken, and where the specification states it."""

from enum import Enum
from typing import NamedTuple
from urllib.parse import urljoin

from wirelab.wire.client import STATELESS, WITH_SESSION

HTTP, RPC, TOOL = "HTTP", "JSON-RPC", "tool"
_HTTP = "basic/transports/streamable-http"
_EXTENSION = "https://github.com/modelcontextprotocol/ext-{}/blob/main/specification/{}"


class Section(Enum):
    """A place in the specification: in 2025-11-25, and in 2026-07-28. It is empty in a revision that lacks it."""

    MESSAGES = ("basic#messages",) * 2
    REQUESTS = ("basic#requests",) * 2
    RESPONSES = ("basic#responses",) * 2
    NOTIFICATIONS = ("basic#notifications",) * 2
    JSON_SCHEMA = ("basic#json-schema-usage",) * 2
    SCHEMA = ("schema",) * 2
    META = "", "basic#meta"
    ERROR_CODES = "", "basic#error-codes"
    HANDSHAKE = "basic/lifecycle#initialization", ""
    VERSIONS = "basic/lifecycle#version-negotiation", "basic/versioning#protocol-version-negotiation"
    CAPABILITIES = "basic/lifecycle#capability-negotiation", "server/discover"
    SHUTDOWN = "basic/lifecycle#shutdown", "basic/transports/stdio#shutdown"
    PING = "basic/utilities/ping", ""
    PROGRESS = "basic/utilities/progress", "basic/patterns/progress"
    ROUND_TRIPS = "", "basic/patterns/mrtr"
    SUBSCRIPTIONS = "", "basic/patterns/subscriptions"
    STDIO = "basic/transports#stdio", "basic/transports/stdio"
    ENDPOINT = "basic/transports#streamable-http", _HTTP
    ORIGIN = "basic/transports#security-warning", ""
    POST = "basic/transports#sending-messages-to-the-server", f"{_HTTP}#sending-messages"
    GET = "basic/transports#listening-for-messages-from-the-server", ""
    SESSIONS = "basic/transports#session-management", ""
    VERSION_HEADER = "basic/transports#protocol-version-header", f"{_HTTP}#protocol-version-header"
    HEADERS = "", f"{_HTTP}#request-metadata"
    OLD_TRANSPORT = "basic/transports#backwards-compatibility", ""
    TOKENS = ("basic/authorization#token-requirements",) * 2
    SIGN_IN = "basic/authorization#authorization-server-discovery", "basic/authorization/authorization-server-discovery"
    TOOLS = ("server/tools#tool",) * 2
    TOOL_NAMES = ("server/tools#tool-names",) * 2
    TOOL_RESULTS = ("server/tools#tool-result",) * 2
    TOOL_ERRORS = ("server/tools#error-handling",) * 2
    OUTPUT_SCHEMA = ("server/tools#output-schema",) * 2
    TOOL_SAFETY = ("server/tools#security-considerations",) * 2
    RESOURCES = ("server/resources#data-types",) * 2
    PAGES = ("server/utilities/pagination",) * 2
    ELICITATION = ("client/elicitation",) * 2
    TASKS = "basic/utilities/tasks", _EXTENSION.format("tasks", "draft/tasks.md")
    APPS = (_EXTENSION.format("apps", "2026-01-26/apps.mdx"),) * 2

    def link(self, stateless: bool = False) -> str:
        older, newer = self.value
        revision, place = (STATELESS, newer) if newer and (stateless or not older) else (WITH_SESSION, older)
        return urljoin(f"https://modelcontextprotocol.io/specification/{revision}/", place)


class Breach(NamedTuple):
    section: Section
    text: str
    layer: str = RPC
    signs: tuple[int, ...] = ()  # the statuses and error codes with which servers refuse such a request
    is_fault: bool = True


def warning(section: Section, text: str, layer: str = RPC) -> Breach:
    return Breach(section, text, layer, is_fault=False)
