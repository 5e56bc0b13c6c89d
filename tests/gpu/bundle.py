"""Packs ebprof, its libraries and tests/gpu/hardware into one file that Python can run."""

import json
import os
import re
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import builds
import staleness
import toolkits
from harness import EBPROF, ROOT

HARDWARE = builds.HERE / "hardware"
# Machine code for Ampere to Blackwell, and PTX that the driver compiles for the rest.
NVCC_FLAGS = [f"-gencode=arch=compute_{n},code=sm_{n}" for n in (80, 90, 100, 120)]
NVCC_FLAGS += ["-gencode=arch=compute_75,code=compute_75"]
# NCCL is left out: it alone is several times the size of all this.
NVIDIA = ["libcudart.so.*", "libcupti.so.*", "libnvperf_host.so"]
# The host's NVIDIA libraries need these, and they must come from the same glibc as the loader.
FOR_THE_DRIVER = ["libpthread.so.0", "libdl.so.2", "librt.so.1", "libutil.so.1", "libgcc_s.so.1"]

# The path is an argument and not a variable, so that ebprof's own children do not inherit it.
LOAD = """#!/bin/sh
exec "${0%/*}/lib/ld-linux-x86-64.so.2" \\
	--library-path "${0%/*}/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}" "$@"
"""
RUN_EBPROF = """#!/bin/sh
exec "${0%/*}/load" "${0%/*}/programs/ebprof" "$@"
"""


def output_of(*command):
    return subprocess.run(command, capture_output=True, text=True, cwd=ROOT).stdout.strip()


def declared_programs():
    """In a process of its own, since pytest has other modules with the checks' names."""
    code = """import json, runner, workload
modules = [workload, *runner.modules()]
print(json.dumps({n: r for m in modules for n, r in getattr(m, "PROGRAMS", {}).items()}))"""
    environment = os.environ | {"PYTHONPATH": f"{HARDWARE}:{builds.HERE}:{ROOT / 'tests/e2e'}"}
    return json.loads(subprocess.check_output([sys.executable, "-c", code], env=environment))


def compile_program(name, source, *flags):
    if "-lcuda" in flags:
        driver = builds.stand_in("cuda", "libcuda.so.1")
        flags = [str(driver) if flag == "-lcuda" else flag for flag in flags]
    return builds.program(source, *flags, *NVCC_FLAGS * source.endswith(".cu"), name=name)


def system_libraries(programs):
    listed = "\n".join(output_of("ldd", program) for program in programs)
    paths = {Path(path) for path in re.findall(r"(/\S+) \(0x", listed)}
    libc = next(path for path in paths if path.name == "libc.so.6")
    ours = {path for path in paths if not re.match("lib(cu|nv|nccl)", path.name)}
    return {path.name: path for path in [*ours, *map(libc.with_name, FOR_THE_DRIVER)]}


def contents(scratch):
    """Each name in the bundle, and the file that it comes from."""
    declared = declared_programs()
    programs = {name: compile_program(name, *recipe) for name, recipe in declared.items()}
    programs["ebprof"] = EBPROF
    files = {f"programs/{name}": path for name, path in programs.items()}
    files |= {f"lib/{name}": path for name, path in system_libraries(programs.values()).items()}
    for version in ("12.9", toolkits.MAIN):
        for pattern in NVIDIA:
            path = min(toolkits.lib(version).glob(pattern))
            files[f"cuda{version[:2]}/{path.name}"] = path
    for path in [*HARDWARE.glob("*.py"), ROOT / "tests/e2e/harness.py"]:
        files[str(path.relative_to(ROOT))] = path
    files["__main__.py"] = HARDWARE / "__main__.py"
    files["staleness.py"] = builds.HERE / "staleness.py"
    manifest = {
        "commit": output_of("git", "describe", "--always", "--dirty") or "unknown commit",
        "glibc": os.confstr("CS_GNU_LIBC_VERSION"),
        "sources": staleness.digests(ROOT),
        "programs": {name: recipe[0] for name, recipe in declared.items()},
    }
    written = {"manifest.json": json.dumps(manifest), "load": LOAD, "ebprof": RUN_EBPROF}
    for name, text in written.items():
        files[name] = scratch / name
        files[name].write_text(text)
        files[name].chmod(0o755)
    return files


def pack(bundle):
    with tempfile.TemporaryDirectory() as scratch:
        files = contents(Path(scratch))
        with zipfile.ZipFile(bundle, "w", zipfile.ZIP_DEFLATED, compresslevel=3) as archive:
            for name, path in sorted(files.items()):
                archive.write(path, name)


if __name__ == "__main__":
    pack(sys.argv[1])
