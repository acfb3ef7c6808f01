"""Using an app in a browser, and taking its picture."""

import base64
import io

import nbformat
from PIL import Image

from tests.course import ROOT, lesson

SEAT_MAP, SERVERS_RECORD = "app = host.open(", "seats.traffic()"  # in two cells of lesson 24
LABEL = """([selector, index, text, right]) => {
    const part = [...document.querySelector(".wirelab-app").querySelectorAll(selector)].at(index);
    const box = part.getBoundingClientRect(), label = document.createElement("div");
    label.style = `position:fixed;z-index:9999;top:${box.top + 2}px;right:${innerWidth - box.right + right}px;
        padding:1px 9px;border-radius:10px;font:bold 12px/18px sans-serif;color:white;background:#b3261e`;
    document.body.append(Object.assign(label, {textContent: text, className: "label"}));
}"""


def inside(output):
    """The app's own page, within the sandbox proxy's."""
    return output.frame_locator("iframe").frame_locator("iframe")


def choose_a_seat(lab, seat):
    """In lesson 24, click a seat, and find that call in the server's own record."""
    call = f"{{'volo': 'FL-101', 'posto': '{seat}'}}"
    assert call not in lab.rerun(SERVERS_RECORD).get_by_text("Chosen:").inner_text()
    output = lab.output(SEAT_MAP)
    inside(output).get_by_label(f"Seat {seat},").click()
    inside(output).get_by_text(f"Held for you: {seat}").wait_for()
    output.locator("summary", has_text="ui/update-model-context").wait_for()
    seen = lab.rerun(SERVERS_RECORD).get_by_text("Chosen:").inner_text()
    assert call in seen and f"The user chose seat {seat}" in seen


def nosy_outcomes(output):
    outcomes = inside(output).locator("td:nth-child(2)")
    outcomes.nth(3).wait_for()
    return outcomes.all_inner_texts()


def small(png):
    kept = io.BytesIO()
    Image.open(io.BytesIO(png)).convert("RGB").quantize(256).save(kept, "png", optimize=True)
    return kept.getvalue()


def pictures(lab):
    """After a click: the cell with that call opened, for the README, and the app with labels, for the lesson."""
    app = lab.output(SEAT_MAP).locator(".wirelab-app")
    lab.page.mouse.move(0, 0)
    lab.page.wait_for_timeout(1000)
    for label in [
        ("div", 0, "A screenshot: it cannot be clicked", 8),
        (":scope > div > details > summary", 3, "the call that has an app", 90),
        (":scope > div > details > summary", -3, "the click", 90),
        (":scope > div > details > summary", -2, "the host passes it on", 90),
    ]:
        lab.page.evaluate(LABEL, label)
    labelled = lab.page.screenshot(clip=app.bounding_box())
    lab.page.evaluate("document.querySelectorAll('body > .label').forEach(label => label.remove())")
    app.locator("summary", has_text="host → server").last.click()
    cell = lab.page.locator(".jp-Cell:visible", has=lab.page.get_by_text(SEAT_MAP)).locator(".jp-InputArea-editor")
    lab.page.mouse.move(0, 0)
    opened = lab.page.screenshot(clip=cell.bounding_box() | {"height": 899})
    return small(opened), small(labelled)


def store(opened, labelled):
    (ROOT / "docs" / "app.png").write_bytes(opened)
    notebook = nbformat.read(lesson("24"), 4)
    [cell] = [cell for cell in notebook.cells if "attachment:seat-map.png" in cell.source]
    cell.attachments = {"seat-map.png": {"image/png": base64.b64encode(labelled).decode()}}
    nbformat.write(notebook, lesson("24"))
