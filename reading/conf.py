"""Sphinx's settings. Its source folder is the checkout, so a link that works there works on the site."""

project = html_title = "MCP Wire Lab"
extensions = ["myst_nb", "sphinx_copybutton", "sphinx.ext.githubpages", "reading.pages"]
root_doc = "README"
include_patterns = ["README.md", "CONTRIBUTING.md", "CHANGELOG.md", "docs/*.md", "notebooks/[0-9][0-9]_*.ipynb"]
exclude_patterns = [".*", "**/.*", "my-*", "reading"]

# Read Markdown as JupyterLab and a git host do.
smartquotes = False
highlight_language = "none"
myst_heading_anchors = 4
myst_fence_as_directive = ["mermaid"]
myst_disable_syntax = ["myst_role", "myst_line_comment", "myst_block_break", "myst_target"]

nb_execution_mode = "off"
nb_merge_streams = True
nb_render_text_lexer = "none"
# A widget needs a kernel, so its text stands in for it.
nb_ipywidgets_js: dict[str, object] = {}
nb_mime_priority_overrides = [("html", "application/vnd.jupyter.widget-view+json", None)]

html_theme = "furo"
html_static_path = ["static"]
html_css_files = ["reading.css"]
html_js_files = ["tables.js"]
html_favicon = "static/icon.svg"
html_copy_source = html_use_index = html_show_copyright = False
pygments_style, pygments_dark_style = "xcode", "github-dark"
copybutton_selector = ":not(.output) > div.highlight > pre"
