"""The variables that the template editor previews with."""

import json
from collections.abc import Mapping
from typing import Any

from google.protobuf.json_format import MessageToDict
from google.protobuf.struct_pb2 import Struct

from sendy_common.errors import invalid


def with_samples(kept: Struct, samples: Struct) -> str:
    """JSON that has the kept values, and a sample wherever there is none."""
    return json.dumps(_merged(_plain(samples), _plain(kept)), indent=2, ensure_ascii=False, sort_keys=True)


def without_samples(given: Struct, samples: Struct) -> Struct:
    """What is worth keeping. A sample is made afresh each time, to fit the template as it is then."""
    known, kept = _plain(samples), Struct()
    kept.update({name: value for name, value in _plain(given).items() if name not in known or known[name] != value})
    return kept


def parse(text: str) -> Struct:
    variables = Struct()
    try:
        variables.update(json.loads(text.strip() or "{}"))
        _plain(variables)  # which refuses NaN
    except json.JSONDecodeError as error:
        raise invalid(f"The variables are not JSON. Look at line {error.lineno}, column {error.colno}.") from None
    except (AttributeError, ValueError, OverflowError, RecursionError):
        raise invalid('The variables must be one JSON object, such as {"name": "Ada"}.') from None
    return variables


def _plain(variables: Struct) -> dict[str, Any]:
    """Protobuf keeps every number as a float, so whole ones are made whole again."""
    text = json.dumps(MessageToDict(variables))
    return dict(json.loads(text, parse_float=lambda each: int(float(each)) if each.endswith(".0") else float(each)))


def _merged(samples: Mapping[str, Any], kept: Mapping[str, Any]) -> dict[str, Any]:
    both = {name for name, value in kept.items() if isinstance(value, dict) and isinstance(samples.get(name), dict)}
    return {**samples, **kept} | {name: _merged(samples[name], kept[name]) for name in both}
