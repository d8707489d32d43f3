"""Images without an engine: from a real registry on loopback, through skopeo, to the root of a run."""

import hashlib
import io
import json
import shutil
import socket
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest
from images import fill_root
from loopback import model_server
from scripted_tools import repairing
from support import commit, diff, mendgym, needs, read_rows, wait_until, write_files, write_rows

from mendgym import Endpoint, Grader, load_tasks, run_harness
from mendgym.store.images import ImageError, image_of

pytestmark = pytest.mark.xdist_group("images")

BUG, FIX = "def add(a, b):\n    return a - b\n", "def add(a, b):\n    return a + b\n"
CONDA = "opt/miniconda3/envs/testbed"
TEST = """import os, built, only_in_the_image
from calc import add
def test_add():
    assert (add(40, 2), os.getcwd(), os.environ["OF_THE_IMAGE"]) == (42, "/testbed", "yes")
    assert (os.listdir("/emptied"), os.path.exists("/deleted"), os.path.exists(".git")) == (["new"], False, False)
"""


def layer(folder, name, files=(), links=()):
    with tarfile.open(folder / f"{name}.tar", "w") as archive:
        for path, target in dict(links).items():
            member = tarfile.TarInfo(path)
            member.type, member.linkname = tarfile.SYMTYPE, target
            archive.addfile(member)
        for path, text in dict(files).items():
            member = tarfile.TarInfo(path)
            member.size, member.mode = len(text), 0o600
            archive.addfile(member, io.BytesIO(text.encode()))
    return folder / f"{name}.tar"


@pytest.fixture(scope="module")
def registry(tmp_path_factory, bubblewrap):
    needs(shutil.which("skopeo") and shutil.which("docker-registry"), "skopeo and docker-registry are not installed")
    folder = tmp_path_factory.mktemp("registry")
    with socket.create_server(("127.0.0.1", 0)) as finder:
        address = f"127.0.0.1:{finder.getsockname()[1]}"
    config = {
        "version": "0.1",
        "storage": {"filesystem": {"rootdirectory": f"{folder}/data"}},
        "http": {"addr": address},
    }
    (folder / "config.yml").write_text(json.dumps(config))
    with (
        (folder / "log").open("w") as log,
        subprocess.Popen(["docker-registry", "serve", folder / "config.yml"], stdout=log, stderr=log) as server,
    ):
        wait_until(lambda: "listening on" in (folder / "log").read_text())
        server.address, server.folder = address, folder
        yield server
        server.terminate()


def push(registry, name, *layers):
    digests = [f"sha256:{hashlib.sha256(path.read_bytes()).hexdigest()}" for path in layers]
    config = {"architecture": "amd64", "os": "linux", "rootfs": {"type": "layers", "diff_ids": digests}}
    (folder := registry.folder / "context").mkdir(exist_ok=True)
    (folder / "config").write_text(
        json.dumps(config | {"config": {"Env": ["PATH=/usr/local/bin", "OF_THE_IMAGE=yes"]}})
    )
    described = []
    for path, kind in ((folder / "config", "config.v1+json"), *((path, "layer.v1.tar") for path in layers)):
        digest = hashlib.sha256(data := path.read_bytes()).hexdigest()
        (folder / digest).write_bytes(data)
        described.append(
            {"mediaType": f"application/vnd.oci.image.{kind}", "digest": f"sha256:{digest}", "size": len(data)}
        )
    (folder / "manifest.json").write_text(
        json.dumps({"schemaVersion": 2, "config": described[0], "layers": described[1:]})
    )
    target = f"docker://{registry.address}/{name}"
    subprocess.run(["skopeo", "copy", "-q", "--dest-tls-verify=false", f"dir:{folder}", target], check=True)
    return f"{registry.address}/{name}"


@pytest.fixture(scope="module")
def images(registry):
    """As SWE-bench has them: a base, an environment, and for each task the repository with its whole history."""
    folder, python = registry.folder, Path(sys.executable).resolve()
    fill_root(folder / "root")
    write_files(folder / "root", {"deleted": "", "emptied/old": "", "etc/hosts": ""})
    with tarfile.open(folder / "base.tar", "w") as archive:
        archive.add(folder / "root", "")
    packages = f"{CONDA}/lib/python{sys.version_info[0]}.{sys.version_info[1]}/site-packages"
    files = {f"{packages}/only_in_the_image.py": "", f"{packages}/calc.py": FIX, f"{CONDA}/pyvenv.cfg": ""}
    files |= {".wh.deleted": "", "emptied/.wh..wh..opq": "", "emptied/new": ""}
    shared = folder / "base.tar", layer(folder, "env", files, {f"{CONDA}/bin/python": str(python)})
    return [
        push(registry, f"swebench/sweb.eval.x86_64.calc-{n}", *shared, layer(folder, "own", {"testbed/n": str(n)}))
        for n in (1, 2)
    ]


@pytest.fixture(scope="module")
def rows(images, tmp_path_factory):
    row = {
        "repo": "acme/calc",
        "base_commit": "a" * 40,
        "problem_statement": "add subtracts.",
        "files": {"calc.py": BUG},
    }
    row |= {"patch": diff({"calc.py": BUG}, {"calc.py": FIX}), "test_patch": diff({}, {"test_calc.py": TEST})}
    row |= {"FAIL_TO_PASS": '["test_calc.py::test_add"]', "PASS_TO_PASS": "[]"}
    rows = (row | {"instance_id": f"calc-{n}", "image": image} for n, image in enumerate(images))
    return write_rows(tmp_path_factory.mktemp("rows") / "tasks.jsonl", rows)


def test_tasks_run_in_their_images_with_no_flag_and_share_their_layers(rows, images, registry, tmp_path):
    mendgym("score", rows, "--gold", "--run", "-j1", "-o", tmp_path / "scores.jsonl")
    assert [row["outcome"] for row in read_rows(tmp_path / "scores.jsonl")] == ["resolved"] * 2
    first, second = (image_of(image, "/testbed").root for image in images)
    assert (first / "usr/local/bin/bash").samefile(second / "usr/local/bin/bash")
    assert [(root / "testbed/n").read_text() for root in (first, second)] == ["1", "2"]
    fetched = [
        line.split("/blobs/")[1].split()[0]
        for line in (registry.folder / "log").read_text().splitlines()
        if '"GET /v2/' in line and "/blobs/" in line
    ]
    assert len(fetched) == len(set(fetched)) == 2 + 2 * 2


def test_a_workspace_in_an_image_has_neither_its_history_nor_other_copies(rows, tmp_path):
    task = next(load_tasks(rows))
    (tmp_path / "data").write_text("mounted")
    tmp_path.chmod(0o755)
    with Grader(mounts=[tmp_path]) as grader, grader.workspace(task) as workspace:
        looks = f"ls built.py; git log --format=%s; cat .git/future /{CONDA}/lib/*/*/calc.py {tmp_path}/data 2>/dev/null; touch /usr/x"
        assert workspace.run(looks).output.startswith("built.py\nBase\nmountedtouch: ")
        assert workspace.run("echo 'x = 1' >> calc.py").exit_code == 0
        assert workspace.grade().outcome == "unresolved"
        workspace.run("sed -i 's/a - b/b + a/' calc.py")
        assert workspace.grade().outcome == "resolved"


@pytest.mark.long
def test_a_harness_runs_in_an_image(rows):
    with model_server(repairing([("calc.py", "    return a - b\n", "    return b + a\n")], "true")) as server:
        verdict, trajectory = run_harness(next(load_tasks(rows)), "codex", Endpoint(server.url))
    assert verdict.outcome == "resolved", verdict.detail + trajectory.output


def test_every_protection_holds_in_an_image(images):
    assert "DOES NOT" not in mendgym("doctor", "--image", images[0]).stdout


def test_an_image_that_cannot_be_had_or_used_gives_no_reward(rows, registry, landlock, tmp_path):
    absent = write_rows(tmp_path / "t.jsonl", [read_rows(rows)[0] | {"image": f"{registry.address}/absent"}])
    for tasks, sandbox, cause in ((absent, "auto", "cannot be fetched"), (rows, "landlock", "cannot run its image")):
        task = next(load_tasks(tasks))
        with Grader(sandbox=sandbox) as grader:
            verdict = grader.grade(task, diff({"calc.py": BUG}, {"calc.py": FIX + "\n"}))
        assert (verdict.reward, cause in verdict.detail) == (None, True), verdict.detail


def test_a_layer_cannot_write_or_delete_outside_its_image(registry, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    (outside / "kept").write_text("")
    link = layer(tmp_path, "link", links={"out": str(outside)})
    later = layer(tmp_path, "later", {"out/new": "", "out/.wh.kept": ""})
    assert (image_of(push(registry, "two", link, later)).root / "out/new").exists()
    with pytest.raises(ImageError, match="through a link"):
        image_of(push(registry, "one", layer(tmp_path, "both", {"out/new": ""}, {"out": str(outside)})))
    assert [path.name for path in outside.iterdir()] == ["kept"]


def test_a_task_with_a_clone_takes_its_image_only_on_request(rows, tmp_path):
    row = read_rows(rows)[0] | {
        "base_commit": commit(tmp_path / "calc", {"calc.py": BUG}),
        "clone": str(tmp_path / "calc"),
    }
    score = "score", write_rows(tmp_path / "t.jsonl", [row]), "--gold", "--run"
    with Grader() as grader:
        assert "--images runs it" in grader.grade(next(load_tasks(score[1])), row["patch"]).detail
    assert "resolved" in mendgym(*score, "--images").stdout
