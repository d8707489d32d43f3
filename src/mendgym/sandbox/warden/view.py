"""The paths that a run knows, and the host's paths that stand behind them."""

import os
from collections.abc import Iterable, Mapping


class View:
    """Like a table of mounts. The longest one that holds a path decides, and "" stands for the root."""

    def __init__(self, mounts: Mapping[str, str], names: Mapping[str, str]) -> None:
        """`mounts` has the host's path for each of the run's. `names` has the run's path for some of the host's."""
        self._mounts, self._names = dict(mounts), dict(names)

    def with_mounts(self, mounts: Mapping[str, str]) -> "View":
        """A run is told these names for the folders, in place of any that they had."""
        return View(self._mounts | dict(mounts), self._names | {host: path for path, host in mounts.items()})

    def with_names(self, names: Mapping[str, str]) -> "View":
        return View(self._mounts, self._names | dict(names))

    def with_covers(self, covers: Mapping[str, str]) -> "View":
        """These also hide the mounts inside them."""
        folders = tuple(f"{path}/" for path in covers)
        mounts = {path: host for path, host in self._mounts.items() if not path.startswith(folders)}
        return View(mounts | {path: host for path, host in covers.items() if not path.startswith(folders)}, self._names)

    def on_host(self, path: str) -> str:
        """For an absolute path that is `plain`."""
        return _mapped(path, self._mounts)

    def in_run(self, host_path: str) -> str:
        return _mapped(host_path, self._names) or "/"

    def plain(self, path: str) -> str:
        """An absolute path without steps that stay or go up, though it may end in "/" or "/.". Raises `OSError`."""
        if "//" not in path and "/./" not in path and "/.." not in path:
            return path
        *steps, last = path.split("/")
        reached = ""
        for step in (*steps, last):
            if step == "..":  # from where links have led
                reached = self.in_run(os.path.realpath(self.on_host(reached), strict=True)).rpartition("/")[0]
            elif step not in ("", "."):
                reached += f"/{step}"
        return reached + {"": "/", ".": "/.", "..": "/."}.get(last, "")


def _mapped(path: str, table: Mapping[str, str]) -> str:
    above = path
    while above and above not in table:
        above = above.rpartition("/")[0]
    return table.get(above, "") + path[len(above) :]


def make_placeholders(root: str, mounts: Iterable[tuple[str, str]]) -> None:
    """Under `root`, make something empty at each mount's path, so that the folders above it exist and list it."""
    for path, host in sorted(mounts):
        place = root + path
        if os.path.exists(host) and not os.path.lexists(place):
            os.makedirs(place if os.path.isdir(host) else os.path.dirname(place), exist_ok=True)
            if not os.path.isdir(host):
                os.close(os.open(place, os.O_CREAT | os.O_WRONLY, 0o644))


def is_inside(path: str, folders: Iterable[str]) -> bool:
    return any(f"{path}/".startswith(f"{folder}/") for folder in folders)
