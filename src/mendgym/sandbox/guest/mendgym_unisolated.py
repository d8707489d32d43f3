"""No isolation: a request gets a temporary folder with a copy of the tree, and its processes are ended one by one."""

import os
import tempfile
from typing import Callable, List, Optional

from mendgym_isolation import Isolation, Json
from mendgym_launch import base_folders, copy_folders, remove_folder
from mendgym_process import adopt_orphans, descendants, end_descendants, reap


class Unisolated(Isolation):
    serves_once = False
    has_testbed = False
    has_own_user = False
    memory_check_s: Optional[float] = 0.3  # each check reads about all the host's processes

    def make_scratch(self) -> str:
        return tempfile.mkdtemp(prefix="mendgym-")

    def enter(self, request: Json) -> None:
        adopt_orphans()

    def host_workspace(self, serve: Callable[[], int]) -> int:
        try:
            return serve()
        finally:
            end_descendants()

    def make_tree(self, request: Json, scratch: str) -> str:
        return self.copy_tree(request, os.path.join(scratch, "work"))

    def copy_tree(self, request: Json, target: str) -> str:
        return os.path.realpath(copy_folders(base_folders(self.config, request), target))

    def link_testbed(self, tree: str) -> str:
        return tree

    def temporary_folder(self, request: Json, scratch: str) -> str:
        return scratch

    def confine(self) -> None:
        pass

    def processes(self) -> List[int]:
        return descendants()

    def end_run(self, first: int) -> Json:
        end_descendants(first)
        reap()
        return {}

    def remove_scratch(self, scratch: str) -> None:
        remove_folder(scratch)
