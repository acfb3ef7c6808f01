"""The names of the Tasks and Apps extensions, and where their parts stand in a message."""

from wirelab.wire.frames import Message, fields

TASKS, APPS = "io.modelcontextprotocol/tasks", "io.modelcontextprotocol/ui"
APP_TYPE, APPS_VERSION = "text/html;profile=mcp-app", "2026-01-26"
FINISHED = ("completed", "failed", "cancelled")
TASK_METHODS = ("tasks/get", "tasks/update", "tasks/cancel")  # the extension's
TASK_NEWS = ("notifications/tasks", "notifications/tasks/status")  # the extension's, and 2025-11-25's


def extensions(capabilities: object) -> Message:
    return fields(fields(capabilities).get("extensions"))


def has_task_calls(capabilities: object) -> bool:
    """Whether a server of 2025-11-25 lets a client ask for a call to be a task."""
    requests = fields(fields(fields(capabilities).get("tasks")).get("requests"))
    return "call" in fields(requests.get("tools"))


def task_in(method: str, result: Message) -> Message:
    """The task that a result describes, in the extension's form or in 2025-11-25's; empty if it describes none."""
    may_be_handle = result.get("resultType") == "task" or (method == "tools/call" and not result.get("content"))
    if (may_be_handle or method == "tasks/get") and isinstance(result.get("task"), dict):
        return fields(result["task"])
    is_task = (may_be_handle or method == "tasks/cancel") and "taskId" in result
    return result if is_task or method == "tasks/get" or result.get("resultType") == "task" else {}


def milliseconds(task: Message, name: str) -> float | None:
    """A task's `ttl` or `pollInterval`. The extension adds `Ms` to both names."""
    value = task.get(f"{name}Ms", task.get(name))
    return value if isinstance(value, int | float) and 0 <= value < 2**53 else None


def ui(thing: Message) -> Message:
    """What a tool or a resource says for hosts of apps."""
    return fields(fields(thing.get("_meta")).get("ui"))


def is_hidden_from_model(tool: Message) -> bool:
    """Only a list hides it. The host's rule for apps is stricter, and refuses a malformed `visibility` too."""
    visibility = ui(tool).get("visibility")
    return isinstance(visibility, list) and "model" not in visibility


def app_page(result: Message) -> Message:
    """The item of a `resources/read` that a host would show. The same page may come again, for another kind of host."""
    contents = result.get("contents")
    items = list(map(fields, contents)) if isinstance(contents, list) else []
    return next((item for item in items if item.get("mimeType") == APP_TYPE), items[0] if items else {})


def app_of(tool: Message) -> str | None:
    """The URI of the app that a tool names, in today's form or the deprecated one."""
    uri = ui(tool).get("resourceUri", fields(tool.get("_meta")).get("ui/resourceUri"))
    return uri if isinstance(uri, str) else None
