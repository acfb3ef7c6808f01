"""Where a value departs from a JSON Schema, in plain words: one of the protocol's own, or one of a tool's."""

from collections.abc import Iterator
from functools import cache
from typing import Any

import jsonschema_rs
from jsonschema_rs import ValidationError
from jsonschema_rs import ValidationErrorKind as Kind
from pydantic import TypeAdapter
from pydantic.alias_generators import to_snake
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core.core_schema import WithDefaultSchema

from wirelab.rules.breach import Breach, Section, warning
from wirelab.rules.case import Case
from wirelab.wire.frames import fields

TYPES = {
    "object": "an object",
    "array": "an array",
    "integer": "an integer",
    "boolean": "true or false",
    "null": "null",
}


class _AsOnTheWire(GenerateJsonSchema):
    def default_schema(self, schema: WithDefaultSchema) -> JsonSchemaValue:
        """To the SDK an optional field may be None. To the specification it may only be absent."""
        inner = schema["schema"]
        return self.generate_inner(inner["schema"] if inner["type"] == "nullable" else inner)


def compiled(schema: Any) -> jsonschema_rs.Validator:
    return jsonschema_rs.validator_for(schema, offline=True, validate_formats=False)  # never fetch a $ref


@cache
def protocol_schema(shape: Any) -> jsonschema_rs.Validator:
    """The schema of one of `mcp_types`' models."""
    return compiled(TypeAdapter(shape).json_schema(schema_generator=_AsOnTheWire))


def against_shape(case: Case, shape: Any, value: object, complaint: str) -> Iterator[Breach]:
    try:
        for misfit in misfits(case, protocol_schema(shape), value):
            yield Breach(Section.SCHEMA, f"{complaint}: {misfit}.")
    except ValueError as error:
        yield unjudged(error)


def unjudged(error: ValueError) -> Breach:
    if "surrogate" in str(error):
        text = "a string holds half of a surrogate pair, which is not valid Unicode. Cut text between characters."
    else:
        text = "a value is nested too deeply to be judged, and for some hosts to read. Flatten it."
    return warning(Section.MESSAGES, text)


def misfits(case: Case, schema: jsonschema_rs.Validator, value: object) -> Iterator[str]:
    """A clause for each departure. Raises ValueError if the value is nested too deeply, or is not valid Unicode."""
    for error in schema.iter_errors(value):
        for path, problem in _departures(case, error):
            yield f"{_place(case, value, path)} {problem}"


def _place(case: Case, value: Any, path: list[str | int]) -> str:
    owner = ""
    for step in path[:-1]:
        value = value[step]
        if isinstance(step, int) and isinstance(name := fields(value).get("name"), str):
            owner = owner or f"in {case.code(name)}, "
    return owner + case.code(".".join(map(str, path))) if path else "it"


def _departures(case: Case, error: ValidationError) -> Iterator[tuple[list[str | int], str]]:
    path, kind = list(error.instance_path), error.kind
    if isinstance(kind, Kind.AnyOf | Kind.OneOfNotValid) and kind.context:
        # A choice of shapes: judge the value by the one that it was meant to have.
        objections = [next((e for e in branch if _rules_out(e, len(path))), None) for branch in kind.context]
        if meant := [branch for branch, objection in zip(kind.context, objections, strict=True) if not objection]:
            for inner in min(meant, key=lambda branch: (_lacks_a_field(branch, len(path)), len(branch))):
                yield from _departures(case, inner)
        else:
            refusals = [objection for objection in objections if objection]
            deepest = max(refusals, key=lambda refusal: len(refusal.instance_path))
            yield _instead(case, [refusal for refusal in refusals if refusal.instance_path == deepest.instance_path])
    elif isinstance(kind, Kind.Required):
        misspelt = to_snake(kind.property) if to_snake(kind.property) in fields(error.instance) else None
        yield (
            [*path, kind.property],
            f"is missing ({case.code(misspelt)} is not its name)" if misspelt else "is missing",
        )
    elif isinstance(kind, Kind.Type | Kind.Constant | Kind.Enum):
        yield _instead(case, [error])
    else:
        yield path, f"breaks `{kind.name}`: {case.quote(error.message, 160)}"


def _lacks_a_field(errors: list[ValidationError], depth: int) -> bool:
    return any(isinstance(error.kind, Kind.Required) and len(error.instance_path) == depth for error in errors)


def _rules_out(error: ValidationError, depth: int) -> bool:
    """Whether this shows that the value is of another kind altogether: its type is wrong, or its label is."""
    below = len(error.instance_path) - depth
    return (below == 0 and isinstance(error.kind, Kind.Type)) or (below <= 1 and isinstance(error.kind, Kind.Constant))


def _instead(case: Case, errors: list[ValidationError]) -> tuple[list[str | int], str]:
    allowed: list[str] = []
    for error in errors:
        match error.kind:
            case Kind.Type(types):
                allowed += [TYPES.get(name, f"a {name}") for name in types]
            case Kind.Constant(option):
                allowed.append(case.literal(option))
            case Kind.Enum(options):
                allowed += map(case.literal, options[:12])
    *others, last = dict.fromkeys(allowed or ["absent"])
    found = case.literal(errors[0].instance)
    wanted = f"{', '.join(others)} or {last}" if others else last
    advice = " (if it is optional, leave the field out)" if errors[0].instance is None else ""
    return list(errors[0].instance_path), f"is {found}, and must be {wanted}{advice}"
