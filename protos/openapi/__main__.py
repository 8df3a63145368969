import json
import sys
from pathlib import Path

from openapi import python_types
from openapi.document import document
from sendy.common.v1.options_pb2 import AUDIENCE_OPERATOR
from sendy_common.rpc import api

package, public = Path(sys.argv[1]), document("Sendy", *api.PUBLIC)
for name, content in (
    ("openapi.json", public),
    ("admin-openapi.json", document("Sendy for operators", AUDIENCE_OPERATOR)),
):
    (package / name).write_text(json.dumps(content, indent=1) + "\n")

# The Python client's `models.py` is a link to this file.
models = package.parent / "client" / "models.py"
models.parent.mkdir(exist_ok=True)
models.write_text(python_types.module(public))
