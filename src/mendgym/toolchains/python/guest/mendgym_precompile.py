"""Have pytest load the test modules, and keep the bytecode that it writes for them."""

import json
import sys

import pytest
from mendgym_external import keeping
from mendgym_launch import take_stdin
from mendgym_pytest import WithoutCoverage, arguments_for

if __name__ == "__main__":
    job = json.loads(take_stdin())
    sys.dont_write_bytecode = False
    with keeping(r".*-pytest-[^/]*\.pyc$"):
        pytest.main([*arguments_for(job), "--collect-only", "-qq"], plugins=[WithoutCoverage()])
