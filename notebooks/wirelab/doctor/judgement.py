"""Turning an examination's exchanges into a report."""

from wirelab.doctor.examination import LISTS, Examination, Offers
from wirelab.doctor.line import Line
from wirelab.doctor.report import Report
from wirelab.rules.breach import TOOL, Section
from wirelab.rules.case import Case, cases
from wirelab.rules.diagnosis import verdict
from wirelab.rules.refusals import no_such_tool
from wirelab.rules.rulebook import breaches
from wirelab.wire import Message
from wirelab.wire.extensions import APP_TYPE, APPS, TASKS, app_of
from wirelab.wire.frames import fields

MOST_TOOLS = 128
EXTENSIONS = {TASKS: "Tasks", APPS: "Apps", "tasks": "the experimental tasks of 2025-11-25"}


def examine(line: Line, call: tuple[str, Message] | None = None, shows_apps: bool = True) -> Offers | None:
    """Fill in the line's report, and return what the server offers, if all of that was seen."""
    visit = Examination(line, call, shows_apps)
    try:
        visit.converse()
    finally:
        for connection in line.close():
            for case in cases(exchange for exchange in connection if exchange not in line.ignored):
                _judge(visit, case)
        if visit.offers:
            _describe(visit)
    return visit.offers if visit.offers and visit.is_whole else None


def _judge(visit: Examination, case: Case) -> None:
    report, found = visit.report, breaches(case, "server")
    for breach in found:
        level = "fault" if breach.is_fault else "warning"
        report.add(level, breach.text, breach.section.link(case.stateless), case.method)
    if case.exchange not in visit.stakes:
        return
    if not any(breach.is_fault or breach.section is Section.PING for breach in found):
        _account_for(visit, case)
    if case.status == 401 and "authorization" not in case.headers:
        report.left_out.append("all that needs a token (put one in WIRELAB_TOKEN, or in the entry's headers)")
    if visit.call and not visit.errand and case.method in ("initialize", "server/discover") and case.result:
        names = dict.fromkeys(name for offer in visit.offers.values() for name in offer.get("tools", {}))
        if visit.is_whole and visit.call[0] not in names:
            report.add("fault", no_such_tool(case, visit.call[0], names), Section.TOOLS.link())
        else:
            report.add("fault", "the tool was not called, since the server does not list it properly.", "")


def _account_for(visit: Examination, case: Case) -> None:
    """Say why an exchange failed, if it did so without breaking a rule."""
    report, level = visit.report, visit.stakes[case.exchange]
    silence = visit.line.silences.get(case.exchange)
    is_app = case.exchange in visit.app_reads
    is_sample = is_app or case.exchange in visit.samples
    wants_a_user = (case.error_code or fields(case.task.get("error")).get("code")) in (-32021, -32042)
    if is_sample and (case.status in (401, 403) or wants_a_user or (silence and case.http)):
        what = "an app (it" if is_app else f"`{case.method}` (the first"
        report.left_out.append(f"{what} is slow, large or not for this client)")
    elif silence:
        if level == "warning" and not is_sample and not case.answer:
            silence += " Every request needs an answer, if only error -32601: a host may be waiting for it."
        report.add(level, silence, visit.line.section.link(case.stateless), case.method)
    elif wants_a_user and case.method in ("tools/call", "tasks/get", "tasks/result"):
        report.left_out.append("the rest of the call (it needs a user or a model)")
    elif case.method == "resources/templates/list" and case.error_code == -32601:
        return
    elif not (explanation := verdict(case)).ok:
        level = "warning" if explanation.layer == TOOL else level  # refusing a call is a tool's right
        listed = case.code(case.params.get("uri") or case.params.get("name")) if is_sample else None
        lead = f"{listed} is {'named by a tool' if is_app else 'listed'}, and cannot be had: " if listed else ""
        report.add(level, lead + explanation.text, explanation.link, case.method)
    elif case.is_request and not case.answer:
        text = f"no answer came in the reply, and the doctor looks no further: {explanation.text}"
        report.add("warning" if visit.offers else level, text, visit.line.section.link(), case.method)


def _describe(visit: Examination) -> None:
    report, identity = visit.report, visit.identity
    report.rows += [
        ("Server", report.quote(f"{identity.get('name', 'unnamed')} {identity.get('version', '')}", 80)),
        ("Speaks", report.quote(" and ".join(visit.offers) + "".join(f", not {r}" for r in visit.unspoken))),
    ]
    if offered := _extensions(visit.offers, report):
        report.rows.append(("Extensions", offered))
    for label in [*LISTS, "apps"]:
        lists = {revision: list(offer[label]) for revision, offer in visit.offers.items() if label in offer}
        if len({frozenset(names) for names in lists.values()}) > 1:
            report.rows += [(f"{label.capitalize()} in {revision}", names) for revision, names in lists.items()]
        elif lists:
            report.rows.append((label.capitalize(), next(iter(lists.values()))))
    if (most := max(len(offer.get("tools", {})) for offer in visit.offers.values())) > MOST_TOOLS:
        text = f"the server has {most} tools, and some hosts take {MOST_TOOLS} at most. Offer fewer, or split it."
        report.add("warning", text, Section.TOOLS.link())
    tools = (tool for offer in visit.offers.values() for tool in offer.get("tools", {}).values())
    if visit.is_whole and visit.declared and not any(map(app_of, tools)):
        listed = (resource for offer in visit.offers.values() for resource in offer.get("resources", {}).values())
        if app := next((resource["uri"] for resource in listed if resource.get("mimeType") == APP_TYPE), None):
            text = f"`{report.quote(app)}` is an app, and no tool in `tools/list` names one, so a host never shows it."
            report.add("warning", f"{text} Give a tool `_meta.ui.resourceUri`.", Section.APPS.link())
    if visit.errand:
        report.rows.append(("Called", visit.errand.outcome()))
    answered = {sample.method for sample in visit.samples if sample.result}
    report.examined[:0] = [
        "each list and schema" if visit.is_whole else "the lists that it gave",
        *["the page of each app"] * any(read.result for read in visit.app_reads),
        *["one resource"] * ("resources/read" in answered),
        *["one prompt"] * ("prompts/get" in answered),
    ]
    calls = "other tool calls" if visit.errand else "tool calls (--call tries one)"
    report.left_out[:0] = [calls, "other resources and prompts", "subscriptions", "malformed requests"]


def _extensions(offers: Offers, report: Report) -> list[str]:
    found = []
    for name in dict.fromkeys(name for offer in offers.values() for name in offer["extensions"]):
        revisions = [revision for revision, offer in offers.items() if name in offer["extensions"]]
        only = f" (in {report.quote(revisions[0])})" * (len(revisions) < len(offers) and name != "tasks")
        found.append(EXTENSIONS.get(name, name) + only)
    if any("apps" in offer for offer in offers.values()) and not any(name.startswith("Apps") for name in found):
        found.append("Apps (used, and not declared)")
    return found
