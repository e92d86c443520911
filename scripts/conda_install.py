"""Installs conda-forge packages into a folder: conda_install.py FOLDER [--platform=linux-aarch64] SPEC..."""

import argparse
import asyncio

from rattler import Platform, VirtualPackage, install, solve


async def main(prefix: str, platform: Platform, specs: list[str]) -> None:
    records = await solve(
        ["conda-forge"], specs, platforms=[platform, "noarch"], virtual_packages=VirtualPackage.detect()
    )
    await install(records, target_prefix=prefix, platform=platform, show_progress=False)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("folder")
    parser.add_argument("--platform", type=Platform, default=Platform.current())
    parser.add_argument("specs", nargs="+")
    arguments = parser.parse_args()
    asyncio.run(main(arguments.folder, arguments.platform, arguments.specs))
