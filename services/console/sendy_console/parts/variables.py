"""The variables that the template editor previews with."""

import json
from collections.abc import Iterable
from typing import Any

from google.protobuf.struct_pb2 import Struct

from sendy_common.errors import invalid


def with_samples(given: str, paths: Iterable[str]) -> str:
    """JSON in which each variable that was not given, such as `user.name`, stands for itself."""
    samples: dict[str, Any] = {}
    # The longest first, so that `user` does not take the place of the object that holds `user.name`.
    for path in sorted(paths, key=lambda each: -each.count(".")):
        *parents, name = path.split(".")
        holder = samples
        for parent in parents:
            holder = holder.setdefault(parent, {})
        holder.setdefault(name, f"[{path}]")
    try:
        return json.dumps(samples | json.loads(given or "{}"), indent=2, ensure_ascii=False)
    except (TypeError, ValueError, RecursionError):
        return given  # the preview says what is wrong with it


def parse(text: str) -> Struct:
    variables = Struct()
    try:
        variables.update(json.loads(text.strip() or "{}"))
    except json.JSONDecodeError as error:
        raise invalid(f"The variables are not JSON. Look at line {error.lineno}, column {error.colno}.") from None
    except (AttributeError, ValueError, OverflowError, RecursionError):
        raise invalid('The variables must be one JSON object, such as {"name": "Ada"}.') from None
    return variables
