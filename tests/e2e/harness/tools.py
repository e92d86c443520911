"""Where things are: the checkout, weft itself, and what scripts/setup installed."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
BUILD = ROOT / "build"
WEFT = Path(os.environ.get("WEFT", BUILD / "weft"))
WORKLOADS = ROOT / "tests" / "workloads"
TOOLS = Path(os.environ.get("WEFT_TOOLS", Path.home() / ".cache" / "weft"))

JDK_VERSIONS = (8, 11, 17, 21, 25, 26, 27)
EARLY_JDK = 28  # an early-access build, for the long tests only


def jdk_home(version):
    if version == 17:
        return next(Path("/usr/lib/jvm").glob("java-17-openjdk-*"))
    return (TOOLS / f"jdk{version}" / "bin" / "java").resolve().parents[1]


def jdk_tool(name, version=17):
    return jdk_home(version) / "bin" / name


def java(version=17):
    return jdk_tool("java", version)


def jar(artifact):
    """A jar from Maven, such as "jfr-converter"."""
    return next((TOOLS / "jars").glob(f"{artifact}-[0-9]*.jar"))


def graal_flags():
    """They make JDK 25 compile with Graal in place of C2."""
    modules = ":".join(str(jar(name)) for name in ("word", "collections", "truffle-compiler"))
    options = ["-XX:+UnlockExperimentalVMOptions", "-XX:+EnableJVMCI", "-XX:+UseJVMCICompiler"]
    return [*options, f"--upgrade-module-path={jar('compiler')}", f"--module-path={modules}"]
