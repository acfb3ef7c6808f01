"""What spares an import its slow parts changes nothing that a learner can see."""

import subprocess
import sys

import pytest

from tests.course import kernel


def test_a_lessons_kernel_has_jsonschema_without_its_parsers(tmp_path):
    with kernel(tmp_path) as lab:
        lab.run("import sys; from wirelab import check; import jsonschema")
        assert lab.run("sys.modules.keys() & {'lark', 'rfc3987_syntax'}") == "set()"


@pytest.mark.slow
def test_jsonschema_still_checks_the_format_that_needs_them():
    program = """
from wirelab.processes.imports import import_jsonschema
import_jsonschema()
import jsonschema
assert jsonschema.FormatChecker().conforms("https://example.com/città", "iri")
assert not jsonschema.FormatChecker().conforms("no iri", "iri")
from rfc3987_syntax import is_valid_syntax_iri
"""
    subprocess.run([sys.executable, "-c", program], check=True)
