"""A run's own part of /proc and of /dev/pts.

Landlock allows neither, since they hold the user's command lines and terminals, and a run's own entries appear only
after its rules are fixed. So the warden opens those entries, and hands them over.
"""

import errno
import os
import re
import shutil
import stat
from contextlib import suppress

from mendgym.sandbox.warden.kernel import failure
from mendgym.sandbox.warden.run import Run
from mendgym.sandbox.warden.task import Decision, HandOver, Rewrite, Task

FOLDERS = ("/proc", "/dev/pts/", "/dev/fd")
OWN_LINKS = ("/proc/self", "/proc/thread-self")

_OF_A_PROCESS = re.compile(r"/proc/(\d+)(?:/task/\d+)?(?:/(.*))?")
# None of these is a link, which the warden would follow with its own rights.
_OPEN_TO_ALL = re.compile(r"(stat|statm|status|cmdline|comm|limits|io|cgroup|smaps_rollup|task|fd)?/?")
_PRIVATE = re.compile(r"maps|smaps|environ|auxv|mem|mounts|mountinfo|coredump_filter|oom_score(_adj)?|fdinfo/\d+")
_OF_THE_MACHINE = re.compile(
    r"/proc/(cpuinfo|meminfo|stat|uptime|loadavg|version|filesystems|vmstat|cgroups|net/if_inet6"
    r"|sys/(kernel|vm|fs|net|crypto)(/[\w-]+)+)"
)
_TERMINAL = re.compile(r"/dev/pts/(\d+)")
_KEPT_FLAGS = os.O_NONBLOCK | os.O_DIRECTORY


def for_the_warden(task: Task, path: str) -> str:
    """With the task's own id in place of "self"."""
    if not path.startswith(("/proc/", "/dev/fd")):
        return path
    path = re.sub(r"^/dev/fd\b", "/proc/self/fd", path)
    path = re.sub(r"^/proc/mounts$", "/proc/self/mounts", path)
    path = re.sub(r"^/proc/thread-self\b", f"/proc/self/task/{task.id}", path)
    return re.sub(r"^/proc/self\b", f"/proc/{task.process}", path)


def require_shown(run: Run, task: Task, path: str) -> None:
    if (found := _OF_A_PROCESS.fullmatch(path)) and not run.processes.shows(int(found[1]), task):
        raise failure(errno.ENOENT)


def open_file(run: Run, task: Task, path: str, flags: int, argument: int) -> Decision:
    """None leaves it to the kernel, which follows links such as /proc/self/exe and refuses the rest."""
    path = for_the_warden(task, path)
    if path in ("/proc", "/proc/", "/proc/."):
        return Rewrite({argument: _listed(run, task)})
    if (terminal := _TERMINAL.fullmatch(path)) and _holds_terminal(run, terminal[1]):
        access = os.O_RDWR | os.O_NOCTTY
    elif not flags & (os.O_ACCMODE | os.O_PATH) and _may_read(run, task, path):
        access = os.O_RDONLY
    else:
        return None
    return HandOver(os.open(path, access | os.O_NOFOLLOW | flags & _KEPT_FLAGS), bool(flags & os.O_CLOEXEC))


def _may_read(run: Run, task: Task, path: str) -> bool:
    if not (found := _OF_A_PROCESS.fullmatch(path)):
        return bool(_OF_THE_MACHINE.fullmatch(path) and os.stat(path).st_mode & stat.S_IROTH)
    process, name = int(found[1]), found[2] or ""
    if not run.processes.shows(process, task):
        return False
    return bool(_OPEN_TO_ALL.fullmatch(name) or (_PRIVATE.fullmatch(name) and process != run.processes.first))


def _listed(run: Run, task: Task) -> str:
    """A folder with a name for each of the run's processes. What is opened from there is looked up in /proc."""
    wanted = {"self", *map(str, run.processes.ids()), str(task.process)}
    present = set(os.listdir(run.process_list))
    for name in present - wanted:
        shutil.rmtree(f"{run.process_list}/{name}")
    for name in wanted - present:
        os.mkdir(f"{run.process_list}/{name}")
    return run.process_list


def _holds_terminal(run: Run, number: str) -> bool:
    """Whether the run has the master side of that terminal open."""
    for link in run.processes.open_files():
        with suppress(OSError), open(link.replace("/fd/", "/fdinfo/")) as about:
            if f"\ntty-index:\t{number}\n" in about.read():
                return True
    return False
