"""Builds GPU programs with NVIDIA's compiler, and the stand-ins for what needs a GPU."""

import functools
import hashlib
import subprocess
from pathlib import Path

import toolkits
from harness import BUILD, INCLUDE

HERE = Path(__file__).resolve().parent
PROGRAMS = HERE / "programs"
STAND_INS = HERE / "stand_ins"


def cached(command, inputs, name):
    """Runs a compiler with `-o FILE`, unless that was done since the inputs last changed."""
    key = hashlib.sha256(repr(command).encode()).hexdigest()[:12]
    output = BUILD / "tests/gpu" / key / name
    if not output.exists() or output.stat().st_mtime < max(p.stat().st_mtime for p in inputs):
        output.parent.mkdir(parents=True, exist_ok=True)
        subprocess.run([*map(str, command), "-o", output], check=True)
    return output


@functools.cache
def program(source, *flags, version=toolkits.MAIN, name=None):
    """Compiles tests/gpu/programs/SOURCE. Only the main toolkit can compile a .cu file."""
    path, lib = PROGRAMS / source, toolkits.lib(version)
    compiler = {".cu": toolkits.NVCC, ".c": "gcc"}.get(path.suffix, "g++")
    command = [compiler, "-O2", "-g", f"-I{INCLUDE}", f"-I{STAND_INS}", path]
    headers = toolkits.header_flags(version, language="c" if compiler == "gcc" else "c++")
    command += ["-Xcompiler", ",".join(headers)] if compiler == toolkits.NVCC else headers
    command += [f"-L{lib}", "-Xlinker", f"-rpath={lib}"]
    inputs = [path, *HERE.rglob("*.h"), *INCLUDE.rglob("*.h")]
    return cached([*command, *flags], inputs, name or path.stem)


@functools.cache
def stand_in(folder, soname, *flags, version=toolkits.MAIN):
    """A library from all of tests/gpu/stand_ins/FOLDER, compiled against the real headers."""
    sources = sorted((STAND_INS / folder).glob("*.c"))
    command = ["gcc", "-O2", "-g", "-D_GNU_SOURCE", "-pthread", "-shared", "-fPIC", *sources]
    command += [f"-I{STAND_INS}", *toolkits.header_flags(version), f"-Wl,-soname,{soname}"]
    return cached([*command, *flags], [*sources, *STAND_INS.rglob("*.h")], soname)
