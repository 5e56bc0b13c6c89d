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

# A rank that is alone then starts no daemon, and looks for no network.
ALONE = os.environ | {
    "HWLOC_COMPONENTS": "-gl",  # which calls the ports of X displays, 6009 among them
    "OMPI_MCA_ess_singleton_isolated": "1",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self",
    "OMPI_MCA_osc": "sm",
    "UCX_TLS": "self",
}


def build_mpi(source, library="openmpi"):
    return build(source, *FLAGS[library])
