"""What the specification asks of a tool's definition and of its results, and what real hosts refuse besides."""

import re
from collections import Counter
from collections.abc import Iterator

from wirelab.rules import tool_schemas
from wirelab.rules.breach import TOOL, Breach, Section, warning
from wirelab.rules.case import Case, entries
from wirelab.rules.poison import suspicions
from wirelab.rules.schemas import compiled, misfits
from wirelab.wire import Message
from wirelab.wire.extensions import ui
from wirelab.wire.frames import fields


def breaches(case: Case) -> Iterator[Breach]:
    if case.method == "tools/list":
        yield from _twins(case)
        for tool in entries(case.result.get("tools")):
            if isinstance(tool.get("name"), str):
                for found in _definition(case, tool):
                    yield found._replace(text=f"the tool {case.code(tool['name'])} {found.text}")
    elif case.method == "tools/call" and case.result.get("isError") is not True:
        yield from _output(case)
    elif case.method in ("initialize", "server/discover"):
        for text in suspicions(case, case.result.get("instructions")):
            yield warning(Section.TOOL_SAFETY, f"the server, in its `instructions`, {text}")


def _twins(case: Case) -> Iterator[Breach]:
    names = Counter(name for tool in entries(case.result.get("tools")) if isinstance(name := tool.get("name"), str))
    cursor = case.params.get("cursor")
    is_next_page = isinstance(cursor, str) and cursor != case.result.get("nextCursor")
    is_next_page = is_next_page and cursor not in case.session.cursors[case.method]
    for name, times in names.items():
        if times > 1 or (is_next_page and name in case.session.listed and not case.session.tools_change):
            text = f"two tools are named {case.code(name)}, so a call cannot tell them apart. List each name once."
            yield Breach(Section.TOOL_NAMES, text)


def _definition(case: Case, tool: Message) -> Iterator[Breach]:
    """Each text completes "the tool NAME ..."."""
    name = tool["name"]
    if not re.fullmatch(r"[A-Za-z0-9_.-]{1,128}", name):
        problem = f"of {len(name)} characters" if not 0 < len(name) <= 128 else "with other characters in it"
        text = (
            f"has a name {problem}. Hosts refuse all but 1 to 128 ASCII letters, digits, `_`, `-` and `.`: rename it."
        )
        yield warning(Section.TOOL_NAMES, text)
    elif len(name) > 64 or "." in name:
        text = "has a legal name, but some models' APIs refuse a dot, or over 64 characters. Rename it."
        yield warning(Section.TOOL_NAMES, text)
    if not str(tool.get("description") or "").strip():
        yield warning(Section.TOOLS, "has no description, so a model must guess when to call it. Write one.")
    yield from (warning(Section.TOOL_SAFETY, text) for text in suspicions(case, tool))
    yield from tool_schemas.breaches(case, tool)


def _output(case: Case) -> Iterator[Breach]:
    result, schema = case.result, case.tool.get("outputSchema")
    if (
        result.get("structuredContent") not in (None, {}, {"result": []}, {"result": None})
        and result.get("content") == []
        and not ui(case.tool)  # Apps has a rule of its own
    ):
        text = "the result has `structuredContent` and an empty `content`, so some hosts show the model nothing."
        yield warning(Section.TOOL_RESULTS, f"{text} Repeat it as JSON in a text block.", TOOL)
    required = fields(case.tool.get("inputSchema")).get("required")
    for name in required if isinstance(required, list) and not case.session.tools_change else []:
        if isinstance(name, str) and name not in fields(case.params.get("arguments")):
            text = f"the call lacks {case.code(name)}, which the tool requires, and the result is no error."
            yield warning(Section.TOOL_ERRORS, f"{text} Set `isError`, or take that out of `required`.", TOOL)
    if not isinstance(schema, dict) or case.revision < "2025-06-18":
        return
    if "structuredContent" not in result:
        problems = ["gave no `structuredContent`. Return that too, or take the schema away"]
    else:
        try:
            wrong = list(misfits(case, compiled(schema), result["structuredContent"]))
        except ValueError:
            return  # the schema itself is at fault, as the check of its listing has said
        problems = [f"its `structuredContent` does not fit: {misfit}. Mend one or the other" for misfit in wrong]
    for problem in problems:
        text = f"the tool {case.code(case.tool['name'])} has an `outputSchema`, and {problem}."
        # Once a server has said that its tools change, the listing that was seen may be out of date.
        yield Breach(Section.OUTPUT_SCHEMA, text, TOOL, is_fault=not case.session.tools_change)
