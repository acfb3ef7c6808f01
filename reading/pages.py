"""What the site adds to the project's files as Sphinx reads them: navigation, hints, solutions and diagrams."""

import html
import re
from itertools import groupby
from pathlib import Path
from typing import Any

import nbformat
from docutils import nodes
from nbformat.v4 import new_markdown_cell
from pygments.lexer import bygroups, inherit, this, using
from pygments.lexers.html import HtmlLexer
from pygments.lexers.python import PythonLexer
from pygments.token import Comment, String
from sphinx.application import Sphinx
from sphinx.search.en import SearchEnglish
from sphinx.util.docutils import SphinxDirective

from wirelab.course.checking import find
from wirelab.course.syllabus import Lesson, syllabus
from wirelab.display.markup import Note


def page_of(lesson: Lesson) -> str:
    return f"notebooks/{Path(lesson.file).stem}"


def front_page(readme: str, pages: set[str]) -> str:
    """The README, a way in, and the navigation: lessons by part, then the docs in the order of the README's table."""
    parts = {part: list(map(page_of, group)) for part, group in groupby(syllabus(), lambda lesson: lesson.part)}
    docs = pages - {"README", *map(page_of, syllabus())}
    parts["Docs"] = sorted(docs, key=lambda page: (readme.rfind(f"]({page}.md)") % len(readme), page))
    trees = ("\n".join(["```{toctree}", ":hidden:", f":caption: {part}", "", *parts[part], "```"]) for part in parts)
    title, pitch, rest = readme.split("\n\n", 2)
    way_in = f"```{{container}} way-in\n[Read the first lesson](notebooks/{syllabus()[0].file})\n```"
    return "\n\n".join([title, pitch, way_in, rest, *trees])


def folds(number: str) -> str:
    exercise = find(number)
    assert exercise, f"A cell checks {number}, and there is no such exercise."
    hint = Note("", exercise.hint)._repr_html_().replace("\n", "<br>")
    return (
        f'<details class="fold hint"><summary>Hint for {number}</summary>{hint}</details>\n'
        f'<details class="fold solution"><summary>Solution to {number}</summary>\n\n'
        f"`````cell\n{exercise.solution}\n`````\n\n</details>"
    )


def lesson_page(lesson: Lesson, stored: str) -> str:
    notebook = nbformat.reads(stored, as_version=4)
    notebook.metadata.language_info.pygments_lexer = "cell"
    cells, to_fold = [], lesson.exercises()
    for cell in notebook.cells:
        cells.append(cell)
        for name, forms in cell.pop("attachments", {}).items():
            kind, picture = next(iter(forms.items()))
            cell.source = cell.source.replace(f"attachment:{name}", f"data:{kind};base64,{''.join(picture.split())}")
        for output in cell.get("outputs", []):
            data = output.get("data", {})
            if "text/html" in data:
                data["text/html"] = re.sub(r'(<a href="\w+)\.ipynb', r"\1.html", data["text/html"])
            elif re.search(r"\S  +\S|\n +\S", output.get("text") or data.get("text/plain", "")):
                cell.metadata.setdefault("tags", []).append("columns")  # which wrapping would jumble
        if cell.cell_type == "code" and to_fold and f'"{to_fold[0]}"' in cell.source:
            cells.append(new_markdown_cell(folds(to_fold.pop(0))))
    title, _, opening = cells[0].source.partition("\n")
    about = f"{lesson.part} · {lesson.minutes} minutes · To run the cells, [install the course](../README.md)."
    cells[0].source = f"{title}\n\n```{{container}} about\n{about}\n```\n{opening}"
    notebook.cells = cells
    return str(nbformat.writes(notebook))


class CellLexer(PythonLexer):
    """Python, which may hold a whole file: under `%%writefile`, or in a solution's `source`."""

    tokens = {
        "root": [
            (r"\A(%%.*\.html.*\n)([\s\S]*)", bygroups(Comment.Special, using(HtmlLexer))),
            (r"\A%%.*\n", Comment.Special),
            (r"^(source = )('''\n)([\s\S]*?)(^''')", bygroups(using(this), String, using(this), String)),
            inherit,
        ]
    }


class WireEnglish(SearchEnglish):
    """Search for `Mcp-Session-Id` or `tools/call` as one word: their parts are on nearly every page."""

    js_splitter_code = r"function splitQuery(query) { return query.match(/[\p{L}\d_]+([-\/][\p{L}\d_]+)*/gu) ?? [] }"

    def split(self, input: str) -> list[str]:
        return [*super().split(input), *re.findall(r"\w+(?:[-/]\w+)+", input)]


class Diagram(SphinxDirective):
    has_content = True

    def run(self) -> list[nodes.Node]:
        source = html.escape("\n".join(self.content))
        return [nodes.raw("", f'<figure class="diagram"><pre>{source}</pre></figure>', format="html")]


def setup(app: Sphinx) -> None:
    lessons = {page_of(lesson): lesson for lesson in syllabus()}

    def read(app: Sphinx, page: str, source: list[str]) -> None:
        if page == app.config.root_doc:
            source[0] = front_page(source[0], app.env.found_docs)
        elif page in lessons:
            source[0] = lesson_page(lessons[page], source[0])

    def choose_files(app: Sphinx, page: str, template: str, context: dict[str, Any], doctree: object) -> None:
        # reading.css takes the place of MyST-NB's style sheet.
        context["css_files"] = [sheet for sheet in context["css_files"] if "mystnb" not in sheet.filename]
        if '<figure class="diagram">' in context.get("body", ""):
            app.add_js_file("mermaid/mermaid.tiny.js")
            app.add_js_file("diagrams.js")

    app.add_lexer("cell", CellLexer)
    app.add_search_language(WireEnglish)
    app.add_directive("mermaid", Diagram)
    app.connect("source-read", read)
    app.connect("html-page-context", choose_files)
