"""Linux namespaces and mounts for one run, inside the bubblewrap sandbox that holds the server."""

import ctypes
import fcntl
import os
import signal
import socket
import struct
import sys
from typing import Any, Dict

from mendgym_launch import base_folders, copy_folders

WORKSPACE, SCRATCH, TESTBED = "/mendgym/work", "/mendgym/scratch", "/testbed"
_STORES = {"snapshots": "/mendgym/snapshots", "layers": "/mendgym/layers"}

_NEW_MOUNT, _NEW_UTS, _NEW_IPC, _NEW_USER, _NEW_PID, _NEW_NET = 1 << 17, 1 << 26, 1 << 27, 1 << 28, 1 << 29, 1 << 30
_READ_ONLY, _NO_SUID, _NO_DEVICES, _NO_EXEC, _BIND, _RECURSIVE = 1, 2, 4, 8, 1 << 12, 1 << 14
_SET_DEATH_SIGNAL, _SET_DUMPABLE, _SET_SUBREAPER, _SET_NO_NEW_PRIVILEGES = 1, 4, 36, 38
_CAPABILITY_VERSION = 0x20080522
_SET_INTERFACE_FLAGS, _INTERFACE_UP = 0x8914, 1
_FILES_PER_MB = 100

_libc = ctypes.CDLL(None, use_errno=True)


def leave_root(uid: int) -> None:
    """The kernel ignores the process limit for root, and lets no run mount /proc while parts of it are covered."""
    _mount("proc", "/proc", "proc", _NO_SUID | _NO_DEVICES | _NO_EXEC)
    os.setgroups([])
    os.setresgid(uid, uid, uid)
    os.setresuid(uid, uid, uid)
    _prctl(_SET_DUMPABLE, 1)  # or /proc/self stays root's, and the id maps cannot be written


def enter_namespaces() -> None:
    uid, gid = os.getuid(), os.getgid()
    _check(_libc.unshare(_NEW_USER | _NEW_MOUNT | _NEW_PID | _NEW_NET | _NEW_IPC | _NEW_UTS), "unshare")
    for name, text in (("setgroups", "deny"), ("uid_map", f"{uid} {uid} 1"), ("gid_map", f"{gid} {gid} 1")):
        _write("/proc/self/" + name, text)
    with socket.socket() as control:  # tests may talk to their own servers
        fcntl.ioctl(control, _SET_INTERFACE_FLAGS, struct.pack("16sh22x", b"lo", _INTERFACE_UP))


def mount_workspace(config: Dict[str, Any], request: Dict[str, Any], scratch: str) -> str:
    """Everything writable lives on one sized tmpfs. The snapshot shows through an overlay and is not copied."""
    _prctl(_SET_DEATH_SIGNAL, signal.SIGKILL)
    disk_mb = request["limits"]["disk_mb"]
    _mount("tmpfs", scratch, "tmpfs", _NO_SUID | _NO_DEVICES, f"size={disk_mb}m,nr_inodes={disk_mb * _FILES_PER_MB}")
    for name in ("upper", "overlay", "tmp", "shm"):
        os.mkdir(f"{scratch}/{name}")
    lower = base_folders(_STORES, request)
    if not (lower and _overlay(":".join(lower), scratch)):
        _mount(copy_folders(lower, scratch + "/copy"), WORKSPACE, "", _BIND)
    if not request["argv"]:
        _mount(WORKSPACE, TESTBED, "", _BIND)
    for folder, layer in request["overlays"].items():
        _lay_over(os.path.join(_STORES["layers"], layer), folder)
    for path in config["visible"]:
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
    return WORKSPACE


def drop_privileges() -> None:
    _prctl(_SET_NO_NEW_PRIVILEGES, 1)
    _check(_libc.capset((ctypes.c_uint32 * 2)(_CAPABILITY_VERSION, 0), (ctypes.c_uint32 * 6)()), "capset")


def adopt_orphans() -> None:
    """Without a PID namespace, this is how daemons can still be found and ended."""
    if sys.platform == "linux":
        _prctl(_SET_SUBREAPER, 1)


def reap() -> Dict[int, int]:
    """The status of each child that has ended."""
    ended = {}
    try:
        for pid, status in iter(lambda: os.waitpid(-1, os.WNOHANG), (0, 0)):
            ended[pid] = status
    except ChildProcessError:
        pass
    return ended


def keep_private() -> None:
    """From here on, no other process of this user can read this one's memory or use its descriptors."""
    if sys.platform == "linux":
        _prctl(_SET_DUMPABLE, 0)


def _overlay(lower: str, scratch: str) -> bool:
    layers = f"lowerdir={lower},upperdir={scratch}/upper,workdir={scratch}/overlay,userxattr"
    try:
        _mount("overlay", WORKSPACE, "overlay", 0, layers)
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
    _check(_libc.mount(*arguments), "mount " + target)


def _prctl(option: int, value: int) -> None:
    _check(_libc.prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0))), "prctl")


def _check(result: int, call: str) -> None:
    if result:
        raise OSError(ctypes.get_errno(), f"{call}: {os.strerror(ctypes.get_errno())}")
