"""No isolation at all: a temporary folder and resource limits, with the user's own rights and network."""

from mendgym.sandbox.client import Sandbox, Server, server_config, server_env
from mendgym.sandbox.guests import guest_folder
from mendgym.sandbox.model import Capabilities, Run
from mendgym.sandbox.pythons import find_python
from mendgym.store.cache import cache_folder


class Unisolated(Sandbox):
    capabilities = Capabilities(
        runs_in_image=False,  # a run is an ordinary process of this machine
        unpacks_images=False,  # it has no root of its own
        covers_paths=False,  # it can read whatever the user can
        overlays_folders=False,  # nothing is mounted
        can_hurry=False,  # it does nothing that it could leave out
    )
    drawbacks = "They have your files and your network."

    def start(self, run: Run) -> Server:
        python = find_python(run.interpreter.python).command
        stores = {kind: str(cache_folder(kind)) for kind in ("snapshots", "layers")}
        config = server_config(run.interpreter, "mendgym_unisolated:Unisolated", **stores)
        output = {"MENDGYM_OUTPUT": run.interpreter.output} if run.interpreter.output else {}
        return Server(
            [python, str(guest_folder() / "mendgym_server.py"), config], server_env(run.interpreter, python) | output
        )
