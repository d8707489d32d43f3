"""Linux namespaces and mounts for one run, inside the bubblewrap sandbox that holds the server."""

import ctypes
import fcntl
import os
import signal
import socket
import struct
from typing import Callable, List

from mendgym_isolation import TESTBED, Isolation, Json
from mendgym_launch import base_folders, copy_folders
from mendgym_process import SET_DUMPABLE, check, fork, libc, prctl, visible_processes
from mendgym_stale import remove_stale

_TREE, _SCRATCH = "/mendgym/work", "/mendgym/scratch"
_STORES = {"snapshots": "/mendgym/snapshots", "layers": "/mendgym/layers"}

_NEW_MOUNT, _NEW_UTS, _NEW_IPC, _NEW_USER, _NEW_PID, _NEW_NET = 1 << 17, 1 << 26, 1 << 27, 1 << 28, 1 << 29, 1 << 30
_READ_ONLY, _NO_SUID, _NO_DEVICES, _NO_EXEC, _BIND, _RECURSIVE = 1, 2, 4, 8, 1 << 12, 1 << 14
_SET_DEATH_SIGNAL, _SET_NO_NEW_PRIVILEGES = 1, 38
_CAPABILITY_VERSION = 0x20080522
_SET_INTERFACE_FLAGS, _INTERFACE_UP = 0x8914, 1
_FILES_PER_MB = 100


def leave_root(uid: int) -> None:
    """The kernel ignores the process limit for root, and lets no run mount /proc while parts of it are covered."""
    _mount("proc", "/proc", "proc", _NO_SUID | _NO_DEVICES | _NO_EXEC)
    os.setgroups([])
    os.setresgid(uid, uid, uid)
    os.setresuid(uid, uid, uid)
    prctl(SET_DUMPABLE, 1)  # or /proc/self stays root's, and the id maps cannot be written


class Namespaces(Isolation):
    serves_once = False
    has_testbed = True
    has_own_user = True
    memory_check_s = 0.03

    def make_scratch(self) -> str:
        return _SCRATCH  # `make_tree` mounts the request's own over it

    def enter(self, request: Json) -> None:
        uid, gid = os.getuid(), os.getgid()
        check(libc.unshare(_NEW_USER | _NEW_MOUNT | _NEW_PID | _NEW_NET | _NEW_IPC | _NEW_UTS), "unshare")
        for name, text in (("setgroups", "deny"), ("uid_map", f"{uid} {uid} 1"), ("gid_map", f"{gid} {gid} 1")):
            _write("/proc/self/" + name, text)
        with socket.socket() as control:  # tests may talk to their own servers
            fcntl.ioctl(control, _SET_INTERFACE_FLAGS, struct.pack("16sh22x", b"lo", _INTERFACE_UP))

    def host_workspace(self, serve: Callable[[], int]) -> int:
        return os.waitpid(fork(serve), 0)[1]  # only a child is in the new PID namespace

    def make_tree(self, request: Json, scratch: str) -> str:
        """Everything writable lives on one sized tmpfs. The snapshot shows through an overlay and is not copied."""
        prctl(_SET_DEATH_SIGNAL, signal.SIGKILL)
        disk_mb = request["limits"]["disk_mb"]
        size = f"size={disk_mb}m,nr_inodes={disk_mb * _FILES_PER_MB}"
        _mount("tmpfs", scratch, "tmpfs", _NO_SUID | _NO_DEVICES, size)
        for name in ("upper", "overlay", "tmp", "shm"):
            os.mkdir(f"{scratch}/{name}")
        workdir = self.config["workdir"]  # where an image has the repository, built
        lower = base_folders(_STORES, request) + ([workdir] if workdir else [])
        if not (lower and _overlay(":".join(lower), scratch)):
            _mount(copy_folders(lower, scratch + "/copy"), _TREE, "", _BIND)
        for place in {workdir, "" if request["argv"] else TESTBED} - {""}:
            _mount(_TREE, place, "", _BIND)
        for folder, layer in request["overlays"].items():
            _lay_over(os.path.join(_STORES["layers"], layer), folder)
        for path in self.config["visible"]:
            if path.startswith("/tmp/"):  # an interpreter there must stay in view
                _bind_at(path, scratch + path)
        _mount(scratch + "/tmp", "/tmp", "", _BIND | _RECURSIVE)
        _mount(scratch + "/shm", "/dev/shm", "", _BIND)
        _mount("proc", "/proc", "proc", _NO_SUID | _NO_DEVICES | _NO_EXEC)
        _write("/proc/sys/user/max_user_namespaces", "0")  # in one of its own, a run could mount more space
        # The stores hold later commits, and what is covered under /tmp would still show in the folder behind /tmp.
        for path in filter(os.path.exists, [*_STORES.values(), scratch + "/tmp", *request["covered"]]):
            if os.path.isdir(path):
                _mount("tmpfs", path, "tmpfs", _READ_ONLY)
            else:
                _mount(os.devnull, path, "", _BIND)
        if workdir:
            remove_stale(workdir, request)
        return workdir or _TREE

    def link_testbed(self, tree: str) -> str:
        return self.config["workdir"] or TESTBED  # `make_tree` has mounted both

    def temporary_folder(self, request: Json, scratch: str) -> str:
        return "/tmp"

    def confine(self) -> None:
        prctl(_SET_NO_NEW_PRIVILEGES, 1)
        check(libc.capset((ctypes.c_uint32 * 2)(_CAPABILITY_VERSION, 0), (ctypes.c_uint32 * 6)()), "capset")

    def upper_folder(self, scratch: str) -> str:
        return scratch + "/upper" if os.path.isdir(scratch + "/overlay/work") else ""

    def processes(self) -> List[int]:
        return visible_processes()  # the supervisor shares the run's /proc

    def end_run(self, first: int) -> Json:
        return {}  # the kernel has ended the PID namespace with its first process

    def remove_scratch(self, scratch: str) -> None:
        """The tmpfs goes with the mount namespace."""


def _overlay(lower: str, scratch: str) -> bool:
    layers = f"lowerdir={lower},upperdir={scratch}/upper,workdir={scratch}/overlay,userxattr"
    try:
        _mount("overlay", _TREE, "overlay", 0, layers)
    except OSError:  # before Linux 5.11
        return False
    return True


def _lay_over(layer: str, folder: str) -> None:
    """Show the layer's files in the place of the folder's own."""
    try:
        _mount("overlay", folder, "overlay", _READ_ONLY, f"lowerdir={layer}:{folder},userxattr")
    except OSError:  # before Linux 5.11, where only files that exist can be replaced
        for path in (os.path.join(above, name) for above, _, names in os.walk(layer) for name in names):
            if os.path.exists(folder + path[len(layer) :]):
                _mount(path, folder + path[len(layer) :], "", _BIND)


def _bind_at(source: str, target: str) -> None:
    is_folder = os.path.isdir(source)
    os.makedirs(target if is_folder else os.path.dirname(target), exist_ok=True)
    if not is_folder:
        _write(target, "")
    _mount(source, target, "", _BIND | _RECURSIVE)


def _write(path: str, text: str) -> None:
    with open(path, "w") as file:
        file.write(text)


def _mount(source: str, target: str, kind: str, flags: int, options: str = "") -> None:
    arguments = os.fsencode(source), os.fsencode(target), kind.encode(), ctypes.c_ulong(flags), options.encode()
    check(libc.mount(*arguments), "mount " + target)
