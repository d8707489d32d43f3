"""Ask a package's build back end what more it needs, or have it build a wheel. The source is in $MENDGYM_OUTPUT."""

import importlib
import json
import os
import shutil
import sys
import tempfile

from mendgym_launch import take_report_pipe, take_stdin


def main() -> None:
    job, report = json.loads(take_stdin()), take_report_pipe()
    output = os.environ["MENDGYM_OUTPUT"]
    os.chdir(os.path.join(output, "source"))
    sys.path[:0] = [os.path.abspath(path) for path in job["backend_path"]]
    module, _, attributes = job["backend"].partition(":")
    backend = importlib.import_module(module)
    for attribute in filter(None, attributes.split(".")):
        backend = getattr(backend, attribute)
    if job["builds"]:
        folder = tempfile.mkdtemp()  # which an old setuptools removes and makes again
        shutil.move(os.path.join(folder, backend.build_wheel(folder)), output)
    elif hasattr(backend, "get_requires_for_build_wheel"):
        os.write(report, "\n".join(backend.get_requires_for_build_wheel()).encode())


if __name__ == "__main__":
    main()
