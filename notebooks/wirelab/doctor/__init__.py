"""`wirelab doctor`: examine an MCP server, or each in a host's configuration, or the learner's set-up."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

from wirelab.doctor.report import Report, Wrong, conclude

File = str | PathLike[str]


def run(
    url: str | None = None,
    *,
    command: Sequence[File] = (),
    config: File | None = None,
    call: tuple[str, dict[str, Any]] | None = None,
    save: File | None = None,
    against: File | None = None,
    as_json: bool = False,
) -> int:
    """Print what was found, and return the exit status: 1 for a fault, 0 for none or only warnings.

    Name the server by its `url`, by the `command` that runs it over stdio, or by a host's `config` file. With none of
    them, this checks the course's own set-up. No tool is called but the one in `call`, a name and its arguments.
    `save` writes what the server offers to a file, and `against` holds the server to such a file.
    """
    reports: list[Report] = []

    @contextmanager
    def reporting(entry: str | None = None) -> Iterator[Report]:
        report = Report(entry)
        try:
            yield report
        except Wrong as wrong:
            report.add("fault", str(wrong), wrong.link)
        except RecursionError:
            report.add("fault", "the JSON is nested too deeply to be examined. Flatten it.", "")
        reports.append(report)
        if not as_json:
            report.show()

    # The imports are late, so that a missing package is diagnosed and not fatal.
    if url is None and not command and config is None and not (call or save or against):
        from wirelab.doctor.installation import check_set_up

        with reporting() as report:
            check_set_up(report)
        return conclude(reports, as_json)
    from wirelab.doctor import contract, targets
    from wirelab.doctor.judgement import examine

    chosen: dict[str | None, targets.Opener] = {}
    with reporting() as report:
        promised = contract.read(Path(against)) if against else None
        shows_apps = promised is None or bool(save) or contract.covers_extensions(promised)
        chosen = targets.choose(url, command, config, just_one=bool(call or save or against))
    for entry, open_line in chosen.items():
        with reporting(entry) as report:
            if line := open_line(report):
                offers = examine(line, call, shows_apps)
                if promised is not None:
                    contract.compare(promised, offers, report)
                if save:
                    contract.write(Path(save), offers, report)
    return conclude([report for report in reports if report.entry or report.rows or report.remarks], as_json)
