"""Stop being root, and then become a command: `mendgym_unprivileged.py UID COMMAND...`.

An environment's packages can run code as soon as its interpreter starts, so the server cannot do this for itself.
"""

import os
import sys

if __name__ == "__main__":
    sys.path.append(os.path.dirname(__file__))  # which `python -I` leaves out
    from mendgym_namespaces import leave_root

    leave_root(int(sys.argv[1]))
    os.execv(sys.argv[2], sys.argv[2:])
