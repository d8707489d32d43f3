"""Have pytest load its plugins and the test modules, and keep the bytecode that it writes for them."""

import json
import re
import sys

from mendgym_external import keeping
from mendgym_launch import take_stdin
from mendgym_pytest import run_pytest
from mendgym_trials import REWRITTEN, use_rewritten_modules

if __name__ == "__main__":
    job = json.loads(take_stdin())
    sys.dont_write_bytecode = False
    use_rewritten_modules()
    with keeping(re.escape(REWRITTEN)):
        run_pytest(job, [], "--collect-only", "-qq")
