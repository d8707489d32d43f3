"""Run a user's own command with the variables that a language's tools need, as a workspace has them.

The first argument is the guest module that sets them, and the others are the command. Without any others, the job on
standard input holds a command that writes JUnit XML.
"""

import importlib
import os
import sys

import mendgym_junit

if __name__ == "__main__":
    module, *command = sys.argv[1:]
    importlib.import_module(module).activate()
    if command:
        os.execvp(command[0], command)
    sys.exit(mendgym_junit.main())
