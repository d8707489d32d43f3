"""`python -m mendgym`, which fails if a thread of gloo's would outlive the interpreter."""

import atexit
import os
import runpy
import subprocess
import sys
import time


def require_no_gloo_threads():
    for _ in range(100):  # a thread that has just been joined may still be listed
        if subprocess.run(f"grep -qs gloo /proc/{os.getpid()}/task/*/comm", shell=True).returncode:
            return
        time.sleep(0.1)
    print("gloo's threads are still running", file=sys.stderr, flush=True)
    os._exit(1)


atexit.register(require_no_gloo_threads)  # registered first, so it runs last
runpy.run_module("mendgym", run_name="__main__")
