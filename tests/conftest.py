import os
import shutil
import signal
import subprocess

import pytest
from hypothesis import settings
from images import build_image
from support import needs

from mendgym.drift import Lab
from mendgym.sandbox.backends import SANDBOXES
from mendgym.sandbox.model import SandboxError

# Tests run side by side, and torch's threads would spin while they wait for a core.
os.environ.update(HF_HUB_DISABLE_TELEMETRY="1", COLUMNS="120", OMP_NUM_THREADS="1")
# A shell starts background jobs with Ctrl-C ignored, and the commands that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def cache(tmp_path_factory):
    os.environ["MENDGYM_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def bubblewrap():
    works = (
        shutil.which("bwrap")
        and not subprocess.run(["bwrap", "--unshare-all", "--ro-bind", "/", "/", "true"]).returncode
    )
    needs(works, "bubblewrap does not work here")


@pytest.fixture(scope="session")
def landlock():
    try:
        SANDBOXES["landlock"]()
    except SandboxError as error:
        needs(False, str(error))


@pytest.fixture(scope="session")
def image(tmp_path_factory):
    """A Podman image with this Python and pytest, in a store of its own."""
    needs(shutil.which("podman") and shutil.which("runc"), "podman and runc are not installed")
    folder = tmp_path_factory.mktemp("podman")
    (folder / "containers.conf").write_text('[engine]\nruntime = "runc"\nevents_logger = "none"\n')
    (folder / "storage.conf").write_text(
        f'[storage]\ndriver = "overlay"\ngraphroot = "{folder}/g"\nrunroot = "{folder}/r"\n'
    )
    os.environ.update(CONTAINERS_CONF=f"{folder}/containers.conf", CONTAINERS_STORAGE_CONF=f"{folder}/storage.conf")
    yield build_image(folder)
    subprocess.run(["podman", "rmi", "--all", "--force"], capture_output=True)


@pytest.fixture(scope="session")
def lab(bubblewrap):
    with Lab() as lab:
        yield lab
