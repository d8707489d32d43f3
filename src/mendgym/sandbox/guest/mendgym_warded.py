"""Landlock for one request. The warden, which traces this server from the host, makes the tree and sets the limits."""

import array
import ctypes
import json
import os
import socket
from typing import Callable, List, Optional

from mendgym_isolation import TESTBED, Isolation, Json
from mendgym_launch import base_folders
from mendgym_process import adopt_orphans, check, fork, libc, reap, visible_processes

_TREE = "/mendgym/work"
_RESTRICT_SELF = 446
_LONGEST_REPLY = 1 << 16


class Warded(Isolation):
    serves_once = False
    has_testbed = True
    has_own_user = False  # the warden counts the processes
    memory_check_s: Optional[float] = 0.1  # each look into /proc goes through the warden

    def __init__(self, config: Json) -> None:
        super().__init__(config)
        self._channel: int = config["channel"]
        os.set_inheritable(self._channel, False)
        self._tree, self._tmp = os.environ.pop("MENDGYM_TREE"), os.environ.pop("MENDGYM_TMP")
        self._rules, self._is_workspace = -1, False

    def make_scratch(self) -> str:
        return self._tmp  # `make_tree` has the warden show the request's own there

    def enter(self, request: Json) -> None:
        adopt_orphans()
        self._is_workspace = not request["argv"]
        self._ask(do="make_tree", folders=base_folders(self.config, request), is_workspace=self._is_workspace)

    def host_workspace(self, serve: Callable[[], int]) -> int:
        try:
            return os.waitpid(fork(serve), 0)[1]
        finally:
            self._ask(do="close")
            reap()

    def make_tree(self, request: Json, scratch: str) -> str:
        adopt_orphans()
        self._ask(
            do="open",
            first=os.getpid(),
            covered=request["covered"],
            overlays={
                folder: os.path.join(self.config["layers"], name) for folder, name in request["overlays"].items()
            },
            limits=request["limits"],
        )
        self._enforce_rules()
        return self._tree

    def link_testbed(self, tree: str) -> str:
        return TESTBED

    def temporary_folder(self, request: Json, scratch: str) -> str:
        return self._tmp

    def kept_descriptors(self) -> List[int]:
        return [self._rules]

    def confine(self) -> None:
        if self._is_workspace:  # in a run, `set_streams` has closed the channel
            self._ask(do="confine")
            os.close(self._channel)

    def confine_command(self) -> None:
        """Under the same rules once more, it cannot reach into the first process, whose pipes lead to the client."""
        self._enforce_rules()
        os.close(self._rules)

    def first_stamps(self) -> Optional[Json]:
        with open("/mendgym/stamps.json") as file:
            return {path: tuple(stamp) for path, stamp in json.load(file).items()}

    def processes(self) -> List[int]:
        return [pid for pid in visible_processes() if pid != os.getpid()]

    def end_run(self, first: int) -> Json:
        ending = self._ask(do="close")
        reap()
        if ending.pop("is_full"):
            raise OSError("The disk that holds mendgym's cache is full.")
        return ending

    def with_usual_paths(self, text: str) -> str:
        return text.replace(self._tree, _TREE).replace(self._tmp, "/tmp")

    def remove_scratch(self, scratch: str) -> None:
        """The warden has done that."""

    def _enforce_rules(self) -> None:
        check(libc.syscall(*map(ctypes.c_long, (_RESTRICT_SELF, self._rules, 0))), "landlock_restrict_self")

    def _ask(self, **request: object) -> Json:
        channel = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM, 0, self._channel)
        try:
            channel.sendall(json.dumps(request).encode() + b"\n")
            reply: Json = {"to": None}
            while reply.pop("to") != request["do"]:  # a first process that was killed has left its reply unread
                data, passed, _, _ = channel.recvmsg(_LONGEST_REPLY, socket.CMSG_SPACE(4), socket.MSG_CMSG_CLOEXEC)
                reply = json.loads(data.decode().rstrip().rpartition("\n")[2])
        finally:
            channel.detach()
        for _, _, descriptors in passed:
            self._rules = array.array("i", descriptors)[0]
        if "error" in reply:
            raise OSError(reply["error"])
        return reply
