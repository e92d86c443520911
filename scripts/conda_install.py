"""Installs conda-forge packages into a directory: conda_install.py DIRECTORY SPEC..."""

import asyncio
import os
import sys

from rattler import VirtualPackage, install, solve


async def main(prefix: str, specs: list[str]) -> None:
    records = await solve(["conda-forge"], specs, virtual_packages=VirtualPackage.detect())
    await install(records, target_prefix=prefix, show_progress=False)


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1], sys.argv[2:]))
    # Skip the interpreter's shutdown: one of rattler's threads may still be running Python code, and would crash.
    os._exit(0)
