"""The shapes of the extensions' messages, which the SDK has no models for. Only their schemas are used."""

from typing import Any, Literal

from mcp_types import _v2025_11_25 as older
from mcp_types import _v2026_07_28 as newer
from pydantic import BaseModel, ConfigDict
from pydantic.alias_generators import to_camel

from wirelab.wire.client import STATELESS, WITH_SESSION

Object = dict[str, Any]


class Shape(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, defer_build=True)


class Task(Shape):
    task_id: str
    status: Literal["working", "input_required", "completed", "failed", "cancelled"]
    status_message: str | None = None
    created_at: str
    last_updated_at: str
    ttl_ms: int | None
    poll_interval_ms: int | None = None


class DetailedTask(Task):
    input_requests: newer.InputRequests | None = None
    result: Object | None = None
    error: newer.Error | None = None


class _Named(Shape):
    task_id: str


class _Answers(_Named):
    input_responses: newer.InputResponses


class _TaskRequest(Shape):
    params: _Named


class _UpdateRequest(Shape):
    params: _Answers


OlderTask = older.Task
TASK_REQUESTS: dict[tuple[str, str], Any] = {
    ("tasks/get", STATELESS): _TaskRequest,
    ("tasks/update", STATELESS): _UpdateRequest,
    ("tasks/cancel", STATELESS): _TaskRequest,
    ("tasks/get", WITH_SESSION): _TaskRequest,
    ("tasks/result", WITH_SESSION): _TaskRequest,
    ("tasks/cancel", WITH_SESSION): _TaskRequest,
    ("tasks/list", WITH_SESSION): older.ListTasksRequest,
    ("notifications/tasks/status", WITH_SESSION): older.TaskStatusNotification,
}


class ToolUi(Shape):
    resource_uri: str | None = None
    visibility: list[Literal["model", "app"]] | None = None


class Csp(Shape):
    connect_domains: list[str] | None = None
    resource_domains: list[str] | None = None
    frame_domains: list[str] | None = None
    base_uri_domains: list[str] | None = None


class Permissions(Shape):
    camera: Object | None = None
    microphone: Object | None = None
    geolocation: Object | None = None
    clipboard_write: Object | None = None


class ResourceUi(Shape):
    csp: Csp | None = None
    permissions: Permissions | None = None
    domain: str | None = None
    prefers_border: bool | None = None


class _Party(Shape):
    name: str
    version: str


class _Greeting(Shape):
    protocol_version: str
    app_info: _Party
    app_capabilities: Object


class _Welcome(Shape):
    protocol_version: str
    host_info: _Party
    host_capabilities: Object
    host_context: Object | None = None


class _Link(Shape):
    url: str


class _Chat(Shape):
    role: Literal["user"]
    content: list[older.ContentBlock] | Object  # the official SDK sends a list, and the specification shows one block


class _Context(Shape):
    content: list[older.ContentBlock] | None = None
    structured_content: Object | None = None


class _Mode(Shape):
    mode: Literal["inline", "fullscreen", "pip"]


class _Size(Shape):
    width: float | None = None
    height: float | None = None


class _Input(Shape):
    arguments: Object | None = None


# The `params` of what an app and its host send each other, and the host's results.
APP_PARAMS: dict[str, Any] = {
    "ui/initialize": _Greeting,
    "ui/notifications/initialized": Shape,
    "ui/open-link": _Link,
    "ui/message": _Chat,
    "ui/update-model-context": _Context,
    "ui/request-display-mode": _Mode,
    "ui/notifications/size-changed": _Size,
    "tools/call": older.CallToolRequestParams,
    "resources/read": older.ReadResourceRequestParams,
    "notifications/message": older.LoggingMessageNotificationParams,
    "ping": Shape,
}
HOST_PARAMS: dict[str, Any] = {
    "ui/notifications/tool-input": _Input,
    "ui/notifications/tool-input-partial": _Input,
    "ui/notifications/tool-result": older.CallToolResult,
}
HOST_RESULTS: dict[str, Any] = {
    "ui/initialize": _Welcome,
    "ui/request-display-mode": _Mode,
    "tools/call": older.CallToolResult,
}


def keys(shape: type[Shape]) -> list[str]:
    return [to_camel(name) for name in shape.model_fields]
