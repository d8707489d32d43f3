"""A container that holds one request. The engine has isolated it, so all that is left is to place the tree."""

import os

from mendgym_isolation import TESTBED, Json
from mendgym_stale import remove_stale
from mendgym_unisolated import Unisolated


class Container(Unisolated):
    serves_once = True  # as the container's first process, the server cannot be killed by a command
    has_testbed = True
    memory_check_s = None  # the engine limits it

    def __init__(self, config: Json) -> None:
        super().__init__(config)
        os.environ["PATH"] = config["path"].replace("$PATH", os.environ.get("PATH", os.defpath))

    def make_tree(self, request: Json, scratch: str) -> str:
        workdir = self.config["workdir"]
        if workdir:  # the image already has the repository there, built
            remove_stale(workdir, request)
        return self.copy_tree(request, workdir or self.config["root"] or os.path.join(scratch, "work"))

    def link_testbed(self, tree: str) -> str:
        if self.config["workdir"] and not os.path.lexists(TESTBED):
            os.symlink(tree, TESTBED)
        return tree

    def temporary_folder(self, request: Json, scratch: str) -> str:
        return scratch if request["argv"] else "/tmp"
