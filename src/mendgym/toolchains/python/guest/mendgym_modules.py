"""Report what a run has imported, so that later runs need neither compile nor import it again."""

import os
import sys
from types import ModuleType
from typing import Any, Dict, Set

import mendgym_report

_MOST_NAMES = 2500  # they go on a command line


def report_loaded(report: mendgym_report.Report, workspace: str, is_preloaded: bool) -> None:
    modules = {name: vars(module) for name, module in list(sys.modules.items()) if type(module) is ModuleType}
    files = {name: str(found.get("__file__") or "") for name, found in modules.items()}
    report.send(loaded="files", names=[path.replace(workspace + os.sep, "", 1) for path in files.values()])
    if is_preloaded:
        return
    own_folders = workspace + os.sep, os.path.join(os.environ.get("TMPDIR", "/tmp"), "pytest-")
    own = {name.split(".")[0] for name, path in files.items() if path.startswith(own_folders)}
    unfit = own | {name.split(".")[0] for name, found in modules.items() if _depends_on_the_run(found, own)}
    names = [name for name in modules if name.split(".")[0] not in unfit and not name.startswith(("__", "mendgym"))]
    report.send(loaded="dependencies", names=[name for name in names if files[name]][:_MOST_NAMES])


def _depends_on_the_run(names: Dict[str, Any], own: Set[str]) -> bool:
    """Whether a module holds something of the project's, or is a plugin that pytest has rewritten."""
    if "@pytest_ar" in names:
        return True
    for value in list(names.values()):
        if type(value) is ModuleType or type(value) is type or type(value) is type(_depends_on_the_run):
            origin = vars(value).get("__name__") if type(value) is ModuleType else getattr(value, "__module__", "")
            if str(origin).split(".")[0] in own:
                return True
    return False
