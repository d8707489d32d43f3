"""No isolation at all: a temporary folder and resource limits, with the user's own rights and network."""

from mendgym.sandbox.client import Server, ServerPool, server_config, server_env
from mendgym.sandbox.model import GUEST, Run
from mendgym.sandbox.pythons import find_python
from mendgym.sandbox.snapshots import cache_folder


class Unisolated(ServerPool):
    def start(self, run: Run) -> Server:
        python, _ = find_python(run.interpreter.python)
        config = server_config(run.interpreter, snapshots=str(cache_folder("snapshots")))
        return Server([python, str(GUEST / "mendgym_server.py"), config], server_env(run.interpreter, python))
