"""What takes a warden where there are no namespaces. Most cases also run under bubblewrap, which shows the right answer.

Every probe is aimed at files, sockets and processes that the test has made.
"""

import errno
import os
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import psutil
import pytest
from support import EXAMPLES, command, commit, diff, task_for, wait_until
from test_conformance import Backend, processes_with, sleeper

from mendgym import Grader, Limits
from mendgym.sandbox.backends import SANDBOXES
from mendgym.sandbox.model import Interpreter, Run, SandboxError
from mendgym.sandbox.protections import Inspector
from mendgym.sandbox.warden import landlock as kernel
from mendgym.store.cache import cache_folder
from mendgym.store.snapshots import snapshot_of

pytestmark = pytest.mark.usefixtures("landlock")

# Runs a command with some system calls refused, as a pod's seccomp profile or an old kernel would.
REFUSING = """
import ctypes, os, sys
from mendgym.sandbox import seccomp
from mendgym.sandbox.warden import kernel
rules = seccomp.Filter()
rules.add(seccomp.fail_with(1), ["unshare", "mount", "pidfd_getfd"])
rules.add(seccomp.fail_with(1), ["clone"], seccomp.equals(0, 1 << 17, mask=1 << 17))
rules.add(seccomp.fail_with(int(sys.argv[2])), sys.argv[1].split())
program = rules.program()
kernel.forbid_new_privileges()
kernel.syscall(317, 1, 0, ctypes.byref(kernel._Program(len(program) // 8, program)))
os.execv(sys.argv[3], sys.argv[3:])
"""


def in_a_pod(*arguments, refused="", error=errno.EPERM):
    words = [sys.executable, "-c", REFUSING, refused, str(error), *command(*arguments)]
    return subprocess.run(words, capture_output=True, text=True)


@pytest.fixture(scope="module", params=["bubblewrap", "landlock", "landlock, hurried", "landlock, version 3"])
def run(request):
    """Gives a script's output. The oldest version has no rules for TCP or signals, so the warden stands alone."""
    name = request.param.partition(",")[0]
    request.getfixturevalue(name)
    with pytest.MonkeyPatch.context() as patch:
        if "version" in request.param:
            patch.setattr(kernel, "version", lambda: 3)
        backend = Backend(name, Interpreter())
    with closing(backend.sandbox):
        yield lambda script, **options: backend.run(script, is_hurried="hurried" in request.param, **options).output


@pytest.fixture(scope="module")
def backend():
    backend = Backend("landlock", Interpreter())
    with closing(backend.sandbox):
        yield backend


TRY = """
import errno, os, socket
def attempt(action):
    try:
        action()
        return "done"
    except OSError:
        return "refused"
"""


def test_the_hosts_ports_and_sockets_are_out_of_reach(run, tmp_path):
    with (
        socket.create_server(("127.0.0.1", 0)) as tcp,
        socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as udp,
        socket.socket(socket.AF_UNIX) as abstract,
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as local,
    ):
        udp.bind(("127.0.0.1", 0))
        abstract.bind(f"\0{tmp_path}")
        abstract.listen()
        local.bind(str(tmp_path / "s"))
        (tmp_path / "s").chmod(0o777)
        printed = run(f"""{TRY}
tcp, udp, path = {tcp.getsockname()}, {udp.getsockname()}, {str(tmp_path / "s")!r}
datagram = lambda family=socket.AF_INET: socket.socket(family, socket.SOCK_DGRAM)
def connected():
    own = datagram()
    own.connect(udp)
    own.send(b"x")
for action in (
    lambda: socket.create_connection(tcp), lambda: socket.socket().sendto(b"x", socket.MSG_FASTOPEN, tcp),
    lambda: socket.socket().sendmsg([b"x"], [], socket.MSG_FASTOPEN, tcp),
    lambda: socket.socket(socket.AF_UNIX).connect({abstract.getsockname()!r}), connected,
    lambda: datagram().sendto(b"x", udp), lambda: datagram().sendmsg([b"x"], [], 0, udp),
    lambda: datagram(socket.AF_UNIX).sendmsg([b"x"], [], 0, path),
    lambda: socket.socketpair(socket.AF_UNIX, socket.SOCK_DGRAM)[0].sendmsg([b"x"], [], 0, path),
):
    attempt(action)
own = socket.create_server(tcp)
socket.create_connection(tcp).send(b"mine")
print(own.accept()[0].recv(9))
""")
        assert printed == "b'mine'\n"
        for listener in (tcp, abstract, udp, local):
            listener.setblocking(False)
            with pytest.raises(BlockingIOError):
                listener.accept() if listener in (tcp, abstract) else listener.recv(9)


def test_sockets_behave_as_on_a_network_of_their_own(run):
    printed = run("""
import asyncio, errno, multiprocessing, socket, threading
def error_of(action):
    try:
        action()
    except OSError as error:
        return errno.errorcode[error.errno]
server = socket.create_server(("0.0.0.0", 8000))
client = socket.create_connection(("localhost", 8000))
print(server.getsockname(), client.getpeername(), server.accept()[0].getsockname())
print(error_of(lambda: socket.create_server(("127.0.0.1", 8000))))
server.close()
print(error_of(lambda: socket.create_connection(("127.0.0.1", 8000))), socket.create_server(("127.0.0.1", 8000)).getsockname())
with socket.socket() as finder:
    finder.bind(("", 0))
    port = finder.getsockname()[1]
async def echo():
    async def answer(reader, writer):
        writer.write(await reader.read(2))
    async with await asyncio.start_server(answer, "localhost", port):
        reader, writer = await asyncio.open_connection("localhost", port)
        writer.write(b"hi")
        print(await reader.read(2))
asyncio.run(echo())
for name in ("s", "\\0s"):
    local = socket.socket(socket.AF_UNIX)
    local.bind(name)
    local.listen()
    socket.socket(socket.AF_UNIX).connect(name)
    print(repr(local.getsockname()))
for _ in range(600):
    with socket.create_server(("127.0.0.1", 0)) as brief:
        socket.create_connection(brief.getsockname()).close()
with multiprocessing.Manager() as manager, multiprocessing.Pool(2) as pool:
    print(list(manager.list(pool.map(abs, [-1, -2]))), socket.gethostbyname(socket.gethostname()))
""")
    assert printed.splitlines() == [
        "('0.0.0.0', 8000) ('127.0.0.1', 8000) ('127.0.0.1', 8000)",
        "EADDRINUSE",
        "ECONNREFUSED ('127.0.0.1', 8000)",
        "b'hi'",
        "'s'",
        r"b'\x00s'",
        "[1, 2] 127.0.0.1",
    ]


def test_parallel_runs_have_the_same_port_and_paths_to_themselves(run):
    script = """
import socket, sys, time
own, server = sys.stdin.read(), socket.create_server(("127.0.0.1", 8000))
for path in "/tmp/same", "/dev/shm/same":
    open(path, "x").write(own)
time.sleep(0.5)
socket.create_connection(("127.0.0.1", 8000)).send(own.encode())
print(server.accept()[0].recv(9).decode(), open("/tmp/same").read(), open("/dev/shm/same").read())
"""
    with ThreadPoolExecutor(3) as pool:
        assert [*pool.map(lambda own: run(script, stdin=own), "abc")] == [f"{own} {own} {own}\n" for own in "abc"]


def test_the_users_files_and_processes_are_out_of_reach(run, tmp_path):
    (secret := tmp_path / "secret").write_text("private")
    before = secret.stat()
    with subprocess.Popen(["sleep", "60"], env={"KEY": "private"}, start_new_session=True) as other:
        limits = psutil.Process(other.pid).rlimit(psutil.RLIMIT_NOFILE)
        printed = run(f"""{TRY}
import ctypes, fcntl, resource, signal
os.symlink({"../" * 30 + str(secret)!r}, "link")
os.symlink({"../" * 30!r} + "proc/{other.pid}", "process")
def by_descriptor():
    os.chmod(f"/proc/self/fd/{{os.open('link', os.O_PATH)}}", 0)
def by_owning():
    reader, writer = os.pipe()
    fcntl.fcntl(reader, fcntl.F_SETOWN, {other.pid})
def by_a_wider_number():
    if ctypes.CDLL(None).syscall(ctypes.c_long(1 << 32 | 90), b"link", 0):
        raise OSError
print({{attempt(action) for action in (
    by_a_wider_number, lambda: os.open("link", os.O_ACCMODE),
    lambda: open("link"), lambda: os.truncate("link", 0), lambda: os.open("link", os.O_RDONLY | os.O_TRUNC),
    lambda: os.chmod("link", 0), lambda: os.utime("link", (0, 0)), lambda: os.setxattr("link", "user.a", b""),
    lambda: os.link("link", "hard", src_dir_fd=os.open(".", os.O_PATH), follow_symlinks=True), by_descriptor,
    lambda: os.fchmod(os.open(os.__file__, os.O_RDONLY), os.stat(os.__file__).st_mode),
    lambda: open("process/environ"), lambda: open("process/cmdline"), lambda: open("/proc/{other.pid}/cmdline"),
    lambda: os.readlink("process/cwd"), lambda: os.kill({other.pid}, 15), lambda: os.killpg({other.pid}, 15),
    lambda: signal.pidfd_send_signal(os.pidfd_open({other.pid}), 15), by_owning,
    lambda: resource.prlimit({other.pid}, resource.RLIMIT_NOFILE, (1, 1)),
    lambda: os.setpriority(os.PRIO_PROCESS, {other.pid}, 19), lambda: os.sched_setaffinity({other.pid}, {{0}}),
)}})
""")
        is_untouched = other.poll() is None and psutil.Process(other.pid).rlimit(psutil.RLIMIT_NOFILE) == limits
        other.kill()
    assert (printed, is_untouched, secret.stat().st_ctime_ns) == ("{'refused'}\n", True, before.st_ctime_ns)


def test_a_run_is_at_home(run):
    printed = run("""
import os, pty, signal, subprocess, sys, tempfile
os.makedirs("/tmp/bin")
os.symlink(sys.executable, "/tmp/bin/python")
open("/tmp/bin/tool", "w").write("#!/tmp/bin/python -S\\nimport sys; print(sys.argv)")
os.chmod("/tmp/bin/tool", 0o755)
subprocess.run(["/tmp/bin/tool", "a b"])
os.symlink("/tmp/bin/../bin", "up")
os.chdir("up")
print(os.getcwd(), os.readlink("/mendgym/work/up"), sorted(os.listdir("../bin")), tempfile.gettempdir())
print(os.path.exists("/etc/shadow"), os.path.exists("/mendgym/work/../work/script.py"), "usr" in os.listdir("/"))
master, slave = pty.openpty()
os.write(slave, b"tty")
print(os.read(master, 3), "0" in os.listdir("/dev/fd"), flush=True)
subprocess.run("cat <(echo piped) /proc/self/comm; for i in $(seq 200); do echo | cat | cat; done | wc -l", shell=True, executable="bash")
child = subprocess.Popen(["sleep", "9"])
for number, flag in (signal.SIGSTOP, os.WUNTRACED), (signal.SIGCONT, os.WCONTINUED), (signal.SIGTERM, 0):
    os.kill(child.pid, number)
    print(os.waitpid(child.pid, flag)[1], end=" ")
print(len(os.sched_getaffinity(0)))
""")
    assert printed.splitlines() == [
        "['/tmp/bin/tool', 'a b']",
        "/tmp/bin /tmp/bin/../bin ['python', 'tool'] /tmp",
        "False True True",
        "b'tty' True",
        *("piped", "cat", "200"),
        f"4991 65535 15 {len(os.sched_getaffinity(0))}",
    ]


def test_many_threads_can_start_programs_at_once(run):
    script = """
import subprocess
from concurrent.futures import ThreadPoolExecutor
open("/tmp/f", "w").write("x")
with ThreadPoolExecutor(8) as pool:
    print({*pool.map(lambda _: subprocess.getoutput("cat /tmp/f | cat"), range(200))})
"""
    assert run(script) == "{'x'}\n"


def test_whatever_a_run_does_to_its_tree_the_next_one_finds_it_whole(run, tmp_path):
    files = {name: name for name in ("mapped", "written", "mode", "gone", "moved/a", "locked/a", "swapped/a")}
    snapshot = snapshot_of(str(tmp_path), commit(tmp_path, files))
    other = snapshot_of(str(tmp_path), commit(tmp_path, {"written": "later", "new": ""}))
    show = """
import os
paths = sorted(os.path.join(above, name) for above, folders, names in os.walk(".") for name in folders + names)
print([(path, os.lstat(path).st_mode, os.path.isfile(path) and open(path).read()) for path in paths if "script" not in path])
print(os.listdir(os.environ["TMPDIR"] + "/home"))
"""
    spoil = """
import mmap, os, shutil
with open("mapped", "r+b") as file, mmap.mmap(file.fileno(), 1) as mapped:
    mapped[0] = mapped[0] + 1
about = os.stat("written")
open("written", "r+").write("W")
os.utime("written", ns=(about.st_atime_ns, about.st_mtime_ns))
os.chmod("mode", 0), os.unlink("gone"), shutil.move("moved", "away"), os.mkdir("moved"), os.chmod("locked", 0)
shutil.rmtree("swapped"), os.symlink("/usr", "swapped"), open(os.environ["HOME"] + "/left", "w")
for _ in range(300):
    os.mkdir("d" * 20), os.chdir("d" * 20)
print("spoiled")
"""
    whole = run(show, snapshot=snapshot)
    assert "('./mapped', 33188, 'mapped')" in whole
    assert (run(spoil, snapshot=snapshot), run(show, snapshot=snapshot)) == ("spoiled\n", whole)
    assert ("'later'" in run(show, snapshot=other), run(show, snapshot=snapshot)) == (True, whole)


@pytest.mark.parametrize(
    "filling",
    [
        "files = [open(str(n), 'wb') for n in range(8)]",
        "files = [tempfile.TemporaryFile() for n in range(8)]",
        "os.mkdir('d'); files = [open(f'd/{n}', 'wb') for n in range(8)]; os.chmod('d', 0)",
    ],
)
def test_files_that_grow_after_they_were_made_count_too(backend, filling):
    script = f"import os, tempfile, time\n{filling}\nfor file in files: file.write(bytes(8 << 20))\ntime.sleep(20)"
    done = backend.run(script, limits=Limits(disk_mb=16))
    assert (done.exit_code, done.output) == (134, "\n[The run went over the disk limit.]\n")


def test_odd_arguments_end_only_the_call_and_looking_up_a_name_lacks_nothing(backend):
    done = backend.run(f"""{TRY}
import ctypes
for number in range(1100):
    os.symlink(f"l{{number + 1}}", f"l{{number}}")
libc = ctypes.CDLL(None)
print(attempt(lambda: os.stat("l0/..")), [libc.syscall(call, ctypes.c_long(-1), ctypes.c_long(-1), 9) for call in (2, 42, 59, 79, 89)])
print(libc.fallocate(os.open("f", os.O_CREAT | os.O_WRONLY), 1, ctypes.c_long(0), ctypes.c_long(1 << 20)))
print(len(socket.getaddrinfo("localhost", 8000)) > 0)
""")
    assert (done.output, done.lacked) == ("refused [-1, -1, -1, -1, -1]\n-1\nTrue\n", [])


def test_a_killed_warden_takes_its_run_along_and_its_files_are_swept_up(tmp_path, monkeypatch):
    monkeypatch.setenv("MENDGYM_CACHE", str(tmp_path / "cache"))
    earlier, backend = set(psutil.Process().children()), Backend("landlock", Interpreter())
    thread = threading.Thread(target=pytest.raises, args=[SandboxError, backend.run, sleeper(str(tmp_path))])
    thread.start()
    wait_until(lambda: processes_with(f"{tmp_path}x"))
    (warden,) = set(psutil.Process().children()) - earlier
    warden.kill()
    thread.join()
    wait_until(lambda: not processes_with(f"{tmp_path}x"))
    assert any(cache_folder("staging").iterdir())
    SANDBOXES["landlock"]()
    assert not any(cache_folder("staging").iterdir())


def test_the_oldest_version_gives_every_protection_and_an_older_one_is_refused(monkeypatch):
    monkeypatch.setattr(kernel, "version", lambda: 3)
    with closing(SANDBOXES["landlock"]()) as sandbox:
        assert [name for name, holds in Inspector(sandbox, Interpreter()).results() if not holds] == []
    monkeypatch.setattr(kernel, "version", lambda: 2)
    with pytest.raises(SandboxError, match=r"version 2, which would let a run empty.*Linux 6\.2"):
        SANDBOXES["landlock"]()


def test_a_hurried_run_stops_few_calls_and_is_made_again_if_that_misleads_it(backend):
    where = "import os; print(len(os.getcwd()) == len('/mendgym/work'), os.getcwd())\n"
    assert backend.run(where, is_hurried=True).output == "False /mendgym/work\n"
    for misled in (
        "open('/tmp/a', 'w'); os.stat('/tmp/a')",
        "open('/dev/shm/a', 'w'); os.stat('/dev/shm/a')",
        "open('/proc/self/status')",
    ):
        assert backend.run(where + misled, is_hurried=True).output == "True /mendgym/work\n"


def test_what_the_sandbox_lacks_is_never_the_patchs_failure():
    udp = "import socket\nsocket.socket(type=socket.SOCK_DGRAM).bind(('127.0.0.1', 0))\n"
    base, test = {"m.py": "X = 1\n"}, "def test_x():\n    import m\n    assert m.X == 2\n"
    task = task_for(
        base, {"m.py": "X = 2\n"}, test_patch=diff({}, {"test_m.py": test}), fail_to_pass=("test_m.py::test_x",)
    )
    with_udp, wrong = diff(base, {"m.py": f"{udp}X = 2\n"}), diff(base, {"m.py": "X = 3\n"})
    beside = replace(task, test_patch=diff({}, {"test_m.py": f"{test}def test_udp():\n    exec({udp!r})\n"}))
    with Grader(sandbox="landlock", all_tests=True) as grader:
        patch, gold = grader.grade(task, with_udp), grader.grade(replace(task, gold=with_udp), wrong)
        assert (patch.reward, gold.reward, "want of UDP" in patch.detail, "use UDP" in gold.detail) == (
            None,
            None,
            True,
            True,
        )
        assert grader.grade(beside, wrong).outcome == "unresolved"  # the gold passes, though another test wants it


def test_tests_that_need_the_usual_paths_get_them():
    test = "import os, m\ndef test_x():\n    assert (m.X, os.getcwd()) == (2, '/mendgym/work')\n"
    tests = {"test_patch": diff({}, {"test_m.py": test}), "fail_to_pass": ("test_m.py::test_x",)}
    task = task_for({"m.py": "X = 1\n"}, {"m.py": "X = 2\n"}, **tests)
    with Grader(sandbox="landlock") as grader:
        assert grader.grade(task, diff({"m.py": "X = 1\n"}, {"m.py": "X = 1 + 1\n"})).outcome == "resolved"


def test_in_a_pod_landlock_is_chosen_and_doctor_says_why():
    done = in_a_pod("doctor")
    words = " ".join(done.stdout.split())
    assert (done.returncode, "Runs use landlock." in words, "administrator for unprivileged user" in words) == (
        0,
        True,
        True,
    )
    assert "resolved" in in_a_pod("score", EXAMPLES / "tasks.jsonl", "--gold", "--run").stdout


@pytest.mark.parametrize(
    ("refused", "error", "cause"),
    [
        ("landlock_create_ruleset", errno.ENOSYS, "Landlock is not there"),
        ("landlock_create_ruleset", errno.EOPNOTSUPP, "lsm="),
        ("ptrace", errno.EPERM, "ptrace is forbidden"),
    ],
)
def test_where_neither_works_nothing_is_run(tmp_path, refused, error, cause):
    for arguments in (["doctor"], ["score", EXAMPLES / "tasks.jsonl", "--gold", "--run"]):
        done = in_a_pod(*arguments, refused=refused, error=error)
        assert (done.returncode, cause in done.stderr, "bubblewrap" in done.stderr) == (1, True, True), done.stderr


@pytest.mark.usefixtures("bubblewrap")
def test_bubblewrap_filters_system_calls_and_is_not_given_a_tasks_variables(tmp_path):
    script = f"""{TRY}
import ctypes
libc = ctypes.CDLL(None, use_errno=True)
print([errno.errorcode[libc.syscall(number, 0, 0, 0) and ctypes.get_errno()] for number in (250, 321, 425)])
print(attempt(lambda: socket.socket(socket.AF_ALG, socket.SOCK_SEQPACKET)))
"""
    env = (("LD_DEBUG", "libs"), ("LD_DEBUG_OUTPUT", f"{tmp_path}/written"))
    with closing((backend := Backend("bubblewrap", Interpreter())).sandbox):
        assert backend.run(script).output == "['EPERM', 'EPERM', 'ENOSYS']\nrefused\n"
        with pytest.raises(SandboxError):  # the server's own loader cannot write there, and talks over its answer
            backend.sandbox.run(Run(argv=["true"], interpreter=Interpreter(env=env)))
    assert [*Path(tmp_path).iterdir()] == []


@pytest.mark.parametrize(("limit", "cores"), [("50000 100000", 1), ("max 100000", len(os.sched_getaffinity(0)))])
def test_a_pods_limit_decides_how_many_cores_there_are(tmp_path, monkeypatch, limit, cores):
    (tmp_path / "cpu.max").write_text(f"{limit}\n")
    monkeypatch.setattr("mendgym.sandbox.executor._CPU_LIMIT", tmp_path / "cpu.max")
    assert Grader().parallelism == cores
