"""A plugin that pytest loads before nbval, whose import of jsonschema would cost each worker a second."""

from wirelab.processes.imports import import_jsonschema

import_jsonschema()
