"""Starts programs/gpu_job.c on the stand-in driver."""

import os

import builds
import toolkits
from harness import Target


def driver(version=toolkits.MAIN):
    """Its calls to itself do not go through the symbols that are probed, as in the real one."""
    return builds.stand_in("cuda", "libcuda.so.1", "-Wl,-Bsymbolic", version=version)


def cupti(version=toolkits.MAIN):
    """stand_ins/cupti/tool.h lists its settings. It needs the driver to be loaded."""
    soname = f"libcupti.so.{version.split('.')[0]}"
    return builds.stand_in("cupti", soname, "-Wl,-Bsymbolic", version=version)


def sampling_cupti(version=toolkits.MAIN):
    """With NVIDIA's evaluator beside it; see stand_ins/cupti/pm.h."""
    evaluator = cupti(version).with_name("libnvperf_host.so")
    if not evaluator.is_symlink():
        evaluator.symlink_to(toolkits.lib(version) / evaluator.name)
    return cupti(version)


def job_program(version=toolkits.MAIN, name="gpu_job"):
    """It has no search path: the toolkit's folder would bring the real CUPTI with it."""
    source = builds.PROGRAMS / f"{name}.c"
    command = ["gcc", "-O2", "-g", "-pthread", f"-I{builds.INCLUDE}", source, driver(version)]
    command += toolkits.header_flags(version)
    return builds.cached(command, [source, *builds.INCLUDE.rglob("*.h")], name)


def environment(*libraries, version=toolkits.MAIN, **variables):
    """In which the loader finds the stand-in driver and these libraries, and no real toolkit."""
    folders = [str(library.parent) for library in (driver(version), *libraries)]
    inherited = {name: value for name, value in os.environ.items() if "CUDA" not in name}
    settings = {name: str(value) for name, value in variables.items()}
    return {**inherited, "LD_LIBRARY_PATH": ":".join(folders), **settings}


class Job(Target):
    def __init__(self, *libraries, version=toolkits.MAIN, wrapper=(), **variables):
        env = environment(*libraries, version=version, **variables)
        super().__init__(*wrapper, job_program(version), env=env)

    def do(self, *commands):
        for command in commands:
            assert self.ask(command) == "0", command


def traceable_job(version=toolkits.MAIN, **options):
    """A Job in which --gpu finds the stand-in CUPTI. The caller kills it."""
    return Job(cupti(version), version=version, **options)
