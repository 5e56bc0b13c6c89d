"""NVIDIA's headers, libraries and compiler, from its packages on PyPI. Run it to install them."""

import functools
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

CACHE = Path(os.environ.get("EBPROF_CUDA", "/var/cache/ebprof/cuda"))

# Early and late in each major version. Only the main one has a compiler and NCCL.
PACKAGES = {
    "12.1": """cuda-runtime-cu12==12.1.105 cuda-nvcc-cu12==12.1.105 cuda-cupti-cu12==12.1.105
        nvml-dev-cu12==12.1.105 nvtx-cu12==12.1.105""",
    "12.9": """cuda-runtime-cu12==12.9.79 cuda-nvcc-cu12==12.9.86 cuda-cupti-cu12==12.9.79
        nvml-dev-cu12==12.9.79 nvtx-cu12==12.9.79""",
    "13.0": """cuda-runtime==13.0.96 cuda-crt==13.0.88 cuda-cupti==13.0.85 nvml-dev==13.0.87
        nvtx==13.0.85 cuda-nvcc==13.0.88 nvvm==13.0.88 cuda-cccl==13.0.85 cuda-culibos==13.0.85
        nccl-cu13==2.28.9""",
    "13.5": """cuda-runtime==13.5.76 cuda-crt==13.5.79 cuda-cupti==13.5.76 nvml-dev==13.5.79
        nvtx==13.5.76""",
}
MAIN = "13.0"
VERSIONS = list(PACKAGES)


def include(version=MAIN):
    return CACHE / version / "include"


@functools.cache
def system_folders(compiler, language):
    command = [compiler, "-x", language, "-E", "-v", "-"]
    log = subprocess.run(command, input="", capture_output=True, text=True, check=True).stderr
    return log.split("<...> search starts here:")[1].split("End of search list")[0].split()


def header_flags(version=MAIN, compiler="gcc", language="c"):
    """Without /usr/local/include, where another toolkit would fill in for what this one lacks."""
    system = [
        f for f in system_folders(compiler, language) if not f.startswith("/usr/local/include")
    ]
    return ["-nostdinc", *(f"-isystem{folder}" for folder in (include(version), *system))]


def lib(version=MAIN):
    return CACHE / version / "lib"


NVCC = CACHE / MAIN / "bin/nvcc"


def install(version):
    """Each package has a folder of its own, and they are merged into one toolkit."""
    folder, wanted = CACHE / version, PACKAGES[version].split()
    stamp = folder / "packages"
    if stamp.exists() and stamp.read_text().split() == wanted:
        return
    print(f"installing CUDA {version} in {folder}", file=sys.stderr)
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
    with tempfile.TemporaryDirectory(dir=CACHE) as unpacked:
        packages = [f"nvidia-{package}" for package in wanted]
        subprocess.run(
            [*pip, "--root-user-action=ignore", "--no-deps", "--target", unpacked, *packages],
            check=True,
        )
        for part in Path(unpacked).glob("nvidia/*/"):
            shutil.copytree(part, folder, dirs_exist_ok=True, copy_function=os.replace)
    # The linker wants libcudart.so, and nvcc looks in lib64.
    for library in list(lib(version).glob("*.so.*")):
        plain = library.with_name(library.name.split(".so.")[0] + ".so")
        if not plain.exists():
            plain.symlink_to(library.name)
    (folder / "lib64").symlink_to("lib")
    stamp.write_text("\n".join(wanted))


if __name__ == "__main__":
    for name in VERSIONS:
        install(name)
