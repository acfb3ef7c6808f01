"""A contract: what a server offered on one day, kept in a file so that a change is noticed."""

import json
from collections.abc import Iterator
from os.path import commonprefix
from pathlib import Path

from wirelab.doctor.examination import LISTS, Offers
from wirelab.doctor.report import Report, Wrong
from wirelab.wire import parse_json
from wirelab.wire.frames import fields

FORMAT = 1
UNORDERED = ("required", "enum", "type")
ABSENT = object()


def read(path: Path) -> Offers:
    try:
        stored = fields(parse_json(path.read_bytes()))
    except OSError as error:
        raise Wrong(f"the contract {path} cannot be read ({error.strerror}). Write one with --save.") from error
    if type(version := stored.get("wirelab_contract")) is int and version > FORMAT:
        raise Wrong(f"the contract {path} is in format {version}, which needs a newer wirelab.")
    if version != FORMAT or not isinstance(stored.get("offers"), dict):
        raise Wrong(f"{path} is not a contract. Name one that --save wrote, or a new file for it to write.")
    return {revision: fields(offer) for revision, offer in stored["offers"].items()}


def covers_extensions(promised: Offers) -> bool:
    """One that does not was written by a client that declared none, and only such a client is sure to see the same."""
    return any("extensions" in offer for offer in promised.values())


def write(path: Path, offers: Offers | None, report: Report) -> None:
    if offers is None:
        raise Wrong(f"{path} was not written, since not all that the server offers could be listed.")
    if path.is_file() and path.stat().st_size:
        read(path)  # replace nothing but a contract
    text = json.dumps({"wirelab_contract": FORMAT, "offers": offers}, indent=2, sort_keys=True)
    try:
        path.write_text(text + "\n", encoding="utf-8", newline="\n")
    except OSError as error:
        raise Wrong(f"the contract {path} cannot be written ({error.strerror}).") from error
    report.rows.append(("Saved", str(path)))


def compare(promised: Offers, offers: Offers | None, report: Report) -> None:
    if offers is None:
        raise Wrong("the contract was not compared, since not all that the server offers could be listed.")
    changes = list(_changes(promised, offers, report))
    for change in changes:
        report.add("changed", change, "")
    report.rows.append(("Contract", "broken; if that is meant, --save it again" if changes else "kept"))


def _changes(promised: Offers, offers: Offers, report: Report) -> Iterator[str]:
    for revision in sorted(promised.keys() ^ offers.keys()):
        yield f"the server {'now' if revision in offers else 'no longer'} speaks {report.quote(revision)}."
    pairs = [(promised[revision], offers[revision]) for revision in offers if revision in promised]
    for old, new in pairs or zip(promised.values(), offers.values(), strict=False):
        yield from _differences(report, old.get("instructions"), new.get("instructions"), ("instructions",))
        for label in [*LISTS, *(["extensions", "apps"] if "extensions" in old else [])]:
            before, after = fields(old.get(label)), fields(new.get(label))
            for name in sorted(before.keys() | after.keys()):
                thing = f"the {label[:-1]} `{report.quote(name)}`"
                if name in before and name in after:
                    yield from (f"in {thing}, {text}" for text in _differences(report, before[name], after[name]))
                else:
                    yield f"{thing} is {'new' if name in after else 'gone'}."


def _differences(report: Report, old: object, new: object, path: tuple[str, ...] = ()) -> Iterator[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in sorted(old.keys() | new.keys()):
            yield from _differences(report, old.get(key, ABSENT), new.get(key, ABSENT), (*path, key))
        return
    place = f"`{report.quote('.'.join(path))}`"
    if old is ABSENT or new is ABSENT:
        yield f"{place} is gone." if new is ABSENT else f"{place} is new: `{report.quote(new, 200)}`."
        return
    is_set = bool(path) and path[-1] in UNORDERED
    was, now = (_written(value, is_set) for value in (old, new))
    if was != now:
        start = max(len(commonprefix([was, now])) - 40, 0)  # so that the difference is in what is shown
        was, now = ("…" * bool(start) + report.quote(report.secrets.hide(text)[start:], 200) for text in (was, now))
        yield f"{place} was `{was}`, and is now `{now}`."


def _written(value: object, is_set: bool) -> str:
    return json.dumps(sorted(value, key=repr) if is_set and isinstance(value, list) else value, sort_keys=True)
