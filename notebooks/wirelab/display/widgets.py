"""A running app as an output. It ends with its kernel, so a saved notebook keeps only the text that goes with it."""

from typing import Any

VIEW = "application/vnd.jupyter.widget-view+json"
OURS = "wirelab"  # a key in the view, so that other people's widgets are left alone


def drop_views(notebook: dict[str, Any]) -> None:
    """JupyterLab would otherwise greet whoever opens it with "model not found"."""
    for cell in notebook.get("cells", []):
        for output in cell.get("outputs", []):
            if OURS in output.get("data", {}).get(VIEW, {}):
                del output["data"][VIEW]
