"""Run a package manager through the host's relay, and keep the `node_modules` folders that it makes."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from typing import Dict

from mendgym_launch import take_report_pipe, take_stdin
from mendgym_links import link_copies
from mendgym_node import MANAGER

_CONNECT = os.path.join(os.path.dirname(os.path.abspath(__file__)), "mendgym_connect.cjs")
_RELAY = "ssh://relay/"
_GIT_ADDRESSES = ("https://", "http://", "ssh://", "git+ssh://", "git://", "file://", "git@")


def write_settings(registries: Dict[str, str]) -> None:
    """Into the home folder, where the installations that prepare git dependencies find them too."""
    scopes = {key[1:].split(":")[0]: {"npmRegistryServer": url} for key, url in registries.items() if key[0] == "@"}
    addresses = {_RELAY: _RELAY, **{start: _RELAY + start for start in _GIT_ADDRESSES}}
    settings = {
        ".npmrc": "".join(f"{key}={url}\n" for key, url in registries.items()),
        ".yarnrc": 'registry "{}"\n'.format(registries["registry"]),
        ".yarnrc.yml": json.dumps({"npmRegistryServer": registries["registry"], "npmScopes": scopes}),
        ".gitconfig": "".join(f'[url "{relayed}"]\ninsteadOf = {start}\n' for start, relayed in addresses.items()),
    }
    for name, text in settings.items():
        with open(os.path.join(os.environ["HOME"], name), "w") as file:
            file.write(text)


def connect_to_relay(sockets: str) -> None:
    near = os.path.join(tempfile.mkdtemp(), "relay")  # a socket's path must be short
    os.symlink(sockets, near)
    os.environ.update(MENDGYM_RELAY=near, NODE_OPTIONS="--require " + json.dumps(_CONNECT))
    os.environ.update(GIT_SSH_COMMAND=f"NODE_OPTIONS= node '{_CONNECT}'", GIT_SSH_VARIANT="simple")


def keep_packages(output: str) -> None:
    for above, folders, _ in os.walk("."):
        if "node_modules" in folders:
            folders.remove("node_modules")
            found = os.path.join(above, "node_modules")
            shutil.copytree(found, os.path.join(output, found), symlinks=True)


def main() -> None:
    job, report = json.loads(take_stdin()), take_report_pipe()
    output = os.environ["MENDGYM_OUTPUT"]
    write_settings(job["registries"])
    connect_to_relay(os.path.join(output, job["sockets"]))
    if job["manager"]:  # it stays in the layer, for the project's own scripts and for an agent's shell
        prefix = os.path.join(output, MANAGER)
        os.environ["PATH"] = prefix + "/bin" + os.pathsep + os.environ["PATH"]
        if subprocess.call(["npm", "install", "--global", "--prefix", prefix, job["manager"]]):
            sys.exit(1)
    if subprocess.call(job["command"], cwd=job["top"] or None):
        sys.exit(1)
    copies = link_copies(job)
    keep_packages(output)
    os.write(report, json.dumps(copies).encode())


if __name__ == "__main__":
    main()
