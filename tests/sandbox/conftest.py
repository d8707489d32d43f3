import pytest

from mendgym.sandbox.backends import SANDBOXES
from mendgym.sandbox.executor import SandboxSettings


# Every back end in the table is tested, except that the tests' image is built in Podman's store, where Docker has none.
@pytest.fixture(scope="module", params=[name for name in SANDBOXES if name != "docker"])
def settings(request):
    if request.param in ("bubblewrap", "landlock"):
        request.getfixturevalue(request.param)
    image = request.getfixturevalue("image") if SANDBOXES[request.param].capabilities.runs_in_image else ""
    return SandboxSettings(sandbox=request.param, image=image)
