"""Build the reading edition in reading/dist/. No lesson is run."""

import argparse
import shutil
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

from reading import mermaid

HERE = Path(__file__).resolve().parent
SITE = HERE / "dist"


def main() -> None:
    argparse.ArgumentParser(prog="python -m reading", description=__doc__).parse_args()
    if not all(map(find_spec, ["myst_nb", "furo", "sphinx_copybutton"])):
        sys.exit('The reading edition needs packages of its own: pip install -e ".[reading]"')
    from sphinx.cmd.build import main as sphinx

    with tempfile.TemporaryDirectory() as scratch:
        site = Path(scratch, "html")
        mermaid.unpack(site / "_static" / "mermaid")
        options = ["--quiet", "--fail-on-warning", "--conf-dir", HERE, "--doctree-dir", Path(scratch, "doctrees")]
        if sphinx([str(argument) for argument in [*options, HERE.parent, site]]):
            sys.exit("The site was not built. Mend what is reported above.")
        shutil.copy(site / "README.html", site / "index.html")
        shutil.rmtree(SITE, ignore_errors=True)
        shutil.copytree(site, SITE)
    print(f"Built {SITE / 'index.html'}")


if __name__ == "__main__":
    main()
