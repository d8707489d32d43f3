"""Stop being root, and then become a command: `mendgym_unprivileged.py UID COMMAND...`.

An environment's packages can run code as soon as its interpreter starts, so the server cannot do this for itself.
The command's variables are in $MENDGYM_ENV, as JSON.
"""

import json
import os
import sys

if __name__ == "__main__":
    if os.geteuid() == 0:
        sys.path.append(os.path.dirname(__file__))  # which `python -I` leaves out
        from mendgym_namespaces import leave_root

        leave_root(int(sys.argv[1]))
    os.execve(sys.argv[2], sys.argv[2:], json.loads(os.environ["MENDGYM_ENV"]))
