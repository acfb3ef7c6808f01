"""Mermaid's script, which draws the diagrams. npm fetches it once, from whichever registry npm is set to use."""

import base64
import hashlib
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

# The version inside JupyterLab. `npm view PACKAGE dist.integrity` prints the checksum.
VERSION = "11.16.1"
INTEGRITY = "sha512-hq0wRX8ybRvMaitidde2OnXypSNA/QmnXs8FBXwipR0AlaeF5DxyRfYTsV4wWYW2uOPE18PsuRpteVS5X4soSg=="
PACKAGE = f"@mermaid-js/tiny@{VERSION}"
ARCHIVE = Path(__file__).resolve().with_name(".mermaid_cache") / f"mermaid-js-tiny-{VERSION}.tgz"


def _fetch() -> None:
    by_hand = f"Or run `npm pack {PACKAGE}` elsewhere, and save its file as {ARCHIVE}"
    ARCHIVE.parent.mkdir(exist_ok=True)
    if not (npm := shutil.which("npm")):
        sys.exit(f"The diagrams need Mermaid, and there is no npm to fetch it. Install Node.js.\n{by_hand}")
    if subprocess.run([npm, "pack", PACKAGE, "--loglevel=error", "--fetch-retries=0"], cwd=ARCHIVE.parent).returncode:
        sys.exit(f"The diagrams need Mermaid, and npm could not fetch it: see its message above.\n{by_hand}")


def unpack(folder: Path) -> None:
    """Put the script and its licence in `folder`."""
    if not ARCHIVE.exists():
        _fetch()
    if f"sha512-{base64.b64encode(hashlib.sha512(ARCHIVE.read_bytes()).digest()).decode()}" != INTEGRITY:
        sys.exit(f"{ARCHIVE} does not have the checksum of {PACKAGE}. Delete it, and it will be fetched again.")
    folder.mkdir(parents=True)
    with tarfile.open(ARCHIVE) as archive:
        for name in ("package/dist/mermaid.tiny.js", "package/LICENSE"):
            member = archive.extractfile(name)
            assert member
            (folder / Path(name).name).write_bytes(member.read())
