"""Programs that call the real runtimes, linked in each way that jobs link them."""

import functools
import subprocess

import builds
import toolkits

HOST = builds.PROGRAMS / "calls_host.c"
RUNTIME = builds.PROGRAMS / "calls_runtime.cu"


@functools.cache
def host_object(*flags):
    command = ["gcc", "-O2", "-D_GNU_SOURCE", "-c", HOST, *flags]
    return builds.cached(command, [HOST], "host.o")


@functools.cache
def runtime_object(*flags):
    """Position-independent and optimised, unless the flags say otherwise."""
    command = [toolkits.NVCC, "-c", RUNTIME, *(flags or ["-O2", "-Xcompiler", "-fPIC"])]
    return builds.cached(command, [RUNTIME], "runtime.o")


def shared(library="cudart", version=toolkits.MAIN):
    return [f"-L{toolkits.lib(version)}", f"-Wl,-rpath={toolkits.lib(version)}", f"-l{library}"]


def static(version=toolkits.MAIN):
    return [toolkits.lib(version) / "libcudart_static.a"]


def link(code, *flags, name="job"):
    """With the host, or as a library for it to load."""
    inputs = [code] if name.endswith(".so") else [code, host_object()]
    command = ["g++", *inputs, *flags, *(["-shared"] if name.endswith(".so") else [])]
    return builds.cached(command, inputs, name)


def bare_host():
    return builds.cached(["gcc", host_object()], [host_object()], "host")


def nccl_job():
    return link(builds.program("calls_nccl.c", "-c", name="nccl.o"), *shared("nccl"))


def hip_job(*flags):
    source = builds.PROGRAMS / "calls_hip.hip"
    command = ["clang++", "-x", "hip", "--cuda-host-only", "-nogpulib", "-nogpuinc", "-O2", "-fPIC"]
    command += ["-fhip-new-launch-api", "-D__HIP_PLATFORM_AMD__", "-c", source]
    return link(builds.cached(command, [source], "hip.o"), "-lamdhip64", *flags)


def layers(*flags):
    return builds.program("calls_layers.cpp", "-shared", "-fPIC", *flags, name="layers.so")


def opaque_handles():
    return builds.program("calls_opaque.c", "-shared", "-fPIC", name="opaque.so")


def elf_hash(name):
    value = 0
    for byte in name.encode():
        value = (value << 4) + byte
        value = (value ^ (value & 0xF0000000) >> 24) & 0x0FFFFFFF
    return value.to_bytes(4, "little")


def bundled_library(folder):
    """As a wheel has it: with its own copy of the runtime, under another soname."""
    old, new = "libcudart.so.13", "libxy-1a2b.so.1"
    folder.mkdir()
    contents = (toolkits.lib() / old).read_bytes()
    renamed = contents.replace(old.encode(), new.encode())
    # The loader knows the symbols' version, which is spelt like the soname, by its hash too.
    (folder / new).write_bytes(renamed.replace(elf_hash(old), elf_hash(new)))
    command = ["g++", "-shared", runtime_object(), folder / new, f"-Wl,-rpath={folder}"]
    subprocess.run([*command, "-o", folder / "bundled.so"], check=True)
    return folder / "bundled.so"
