"""Install conda packages: install.py CHANNEL CACHE FOLDER FINAL_FOLDER SPEC...

It is a program of its own, since rattler starts threads and mendgym forks.
"""

import asyncio
import os
import sys
from pathlib import Path

import rattler


async def install(channel: str, cache: str, folder: str, final_folder: str, *specs: str) -> None:
    """Paths that the packages' files hold are written as if `folder` had already been moved to `final_folder`."""
    client = rattler.Client.authenticated_client()
    gateway = rattler.Gateway(cache_dir=Path(cache, "indexes"), client=client)
    records = await rattler.solve([channel], specs, gateway, virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(
        records,
        folder,
        cache_dir=Path(cache, "packages"),
        client=client,
        alternative_target_prefix=final_folder,
        execute_link_scripts=False,
        show_progress=False,
    )
    print(*(record.file_name for record in records), sep="\n")


if __name__ == "__main__":
    status = 0
    try:
        asyncio.run(install(*sys.argv[1:]))
    except Exception as error:  # rattler's errors have no common class
        print(error, file=sys.stderr)
        status = 1
    sys.stdout.flush()
    os._exit(status)  # rattler's threads can crash an interpreter that is shutting down
