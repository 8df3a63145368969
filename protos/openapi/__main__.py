import json
import sys
from pathlib import Path

from openapi.document import document
from sendy.common.v1.options_pb2 import AUDIENCE_OPERATOR
from sendy_common.rpc import api

for name, content in (
    ("openapi.json", document("Sendy", *api.PUBLIC)),
    ("admin-openapi.json", document("Sendy for operators", AUDIENCE_OPERATOR)),
):
    Path(sys.argv[1], name).write_text(json.dumps(content, indent=1) + "\n")
