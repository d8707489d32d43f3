"""What a generator would answer."""

import json

from mendgym.drift.primitives import primitives


def reply(name, *values):
    return json.dumps({"primitive_type": name, "params": dict(zip(primitives()[name].parameters, values, strict=True))})
