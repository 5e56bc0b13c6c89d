"""Builds programs with Debian's two MPI libraries."""

import os

from harness import build

FLAGS = {
    "openmpi": (
        "-I/usr/lib/x86_64-linux-gnu/openmpi/include",
        "-L/usr/lib/x86_64-linux-gnu/openmpi/lib",
        "-lmpi",
    ),
    "mpich": ("-I/usr/include/x86_64-linux-gnu/mpich", "-lmpich"),
}

MPIRUN = [
    *("mpirun.openmpi", "--allow-run-as-root", "--bind-to", "hwthread:overload-allowed"),
    *("--oversubscribe", "--mca", "pml", "ob1", "--mca", "btl", "self,vader", "--mca", "osc", "sm"),
    *("--mca", "oob_tcp_if_include", "lo", "--mca", "mpi_yield_when_idle", "1"),
]

# hwloc otherwise calls the ports of X displays, 6009 among them.
NO_DISPLAYS = {"HWLOC_COMPONENTS": "-gl"}

# A rank that is alone then starts no daemon, and looks for no network.
ALONE = os.environ | {
    **NO_DISPLAYS,
    "OMPI_MCA_ess_singleton_isolated": "1",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self",
    "OMPI_MCA_osc": "sm",
    "UCX_TLS": "self",
}


def build_mpi(source, library="openmpi"):
    return build(source, *FLAGS[library])
