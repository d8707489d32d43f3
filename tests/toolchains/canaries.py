"""Code for a stranger's package, which notes what it can reach of the machine that builds it."""

import os

from registries import LOGIN, PASSWORD

from mendgym.store.cache import cache_root


class Canary:
    """A secret in a variable, the same in a file, and a place where only an unconfined process can leave a mark."""

    def __init__(self, folder, monkeypatch):
        self.secret, self.mark = folder / "secret", folder / "mark"
        self.secret.write_text(PASSWORD)
        monkeypatch.setenv("A_SECRET", PASSWORD)
        monkeypatch.setenv("MENDGYM_CACHE", str(folder / "cache"))

    @property
    def python(self):
        """Sets `SEEN` to all that it could read."""
        return f"""
import glob, os
SEEN = repr(dict(os.environ))
for path in [{str(self.secret)!r}, *glob.glob("/proc/[0-9]*/environ"), *glob.glob("/proc/[0-9]*/cmdline")]:
    try: SEEN += repr(open(path, "rb").read())
    except OSError: pass
try: open({str(self.mark)!r}, "w").close()
except OSError: pass
"""

    @property
    def javascript(self):
        """Writes all that it could read to `seen.js`."""
        return f"""
const fs = require("fs");
let seen = JSON.stringify(process.env);
const processes = fs.readdirSync("/proc").filter(Number).flatMap((pid) => [`/proc/${{pid}}/environ`, `/proc/${{pid}}/cmdline`]);
for (const path of ["{self.secret}", process.env.npm_config_userconfig, ...processes]) {{
  try {{ seen += fs.readFileSync(path); }} catch {{}}
}}
try {{ fs.writeFileSync("{self.mark}", ""); }} catch {{}}
fs.writeFileSync("seen.js", "module.exports = " + JSON.stringify(seen));
"""

    def assert_unharmed(self):
        assert not self.mark.exists()
        for secret in (PASSWORD, LOGIN):
            assert not holders(secret, *(cache_root() / kind for kind in ("environments", "layers", "locks", "logs")))


def holders(text, *folders):
    """The files that hold the text. Links are not followed."""
    paths = (os.path.join(above, name) for folder in folders for above, _, names in os.walk(folder) for name in names)
    found = []
    for path in paths:
        if not os.path.islink(path):
            with open(path, "rb") as file:
                found += [path] if text.encode() in file.read() else []
    return found
