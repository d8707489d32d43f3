"""Put a report, its styles and its scripts in one page.

The data is JSON that the scripts show as text, and the page's policy lets nothing run or load but those scripts.
"""

import base64
import hashlib
import json
import math
from pathlib import Path
from typing import Any

from mendgym.report.read import Report

_ASSETS = Path(__file__).parent / "assets"
_SCRIPTS = ("dom.js", "state.js", "charts.js", "compare.js", "diff.js", "detail.js", "summary.js", "app.js")
_SHARED = ("gold", "prompt", "patch", "output")  # often the same within a group, so each text is stored once
_PAGE = """\
<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>mendgym report</title>
<style>{style}</style>
<body>
<noscript>This report needs JavaScript.</noscript>
<script type="application/json" id="data">{data}</script>
<script>{script}</script>
</html>
"""


def render(report: Report) -> str:
    texts: dict[str, int] = {"": 0}
    filled = ({k: v for k, v in entry.items() if v or isinstance(v, int | float)} for entry in report.entries)
    entries = [{k: texts.setdefault(str(v), len(texts)) if k in _SHARED else v for k, v in e.items()} for e in filled]
    data = _finite(vars(report) | {"entries": entries, "texts": list(texts)})
    style = (_ASSETS / "report.css").read_text(encoding="utf-8")
    script = '"use strict";\n' + "".join((_ASSETS / name).read_text(encoding="utf-8") for name in _SCRIPTS)
    return _PAGE.format(
        data=json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"),
        style=style,
        script=script,
        policy=f"default-src 'none'; script-src '{_hash(script)}'; style-src '{_hash(style)}'",
    )


def _finite(value: Any) -> Any:
    """Python writes a diverged loss as NaN, which a browser's JSON refuses."""
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _hash(text: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
