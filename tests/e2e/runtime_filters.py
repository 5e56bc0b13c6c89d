"""Container runtimes' seccomp profiles, compiled by libseccomp as the runtimes do it."""

import ctypes
import errno
import json
from pathlib import Path

from injecting import ALLOW, ERRNO

COMPARISONS = {"SCMP_CMP_NE": 1, "SCMP_CMP_EQ": 4, "SCMP_CMP_MASKED_EQ": 7}
NAMESPACE_FLAGS = 0x7E020000


class Comparison(ctypes.Structure):
    _fields_ = [
        ("index", ctypes.c_uint),
        ("operation", ctypes.c_int),
        ("value", ctypes.c_uint64),
        ("second_value", ctypes.c_uint64),
    ]


def podman():
    """Its default, for a container with no capabilities."""
    profile = json.loads(Path("/usr/share/containers/seccomp.json").read_text())
    profile["syscalls"] = [
        rule
        for rule in profile["syscalls"]
        if not rule["includes"].get("caps") and "amd64" in rule["includes"].get("arches", ["amd64"])
    ]
    return profile


def with_dockers_clone():
    """Docker's differs in that it hides clone3, and lets clone make no namespace."""
    profile = podman()
    for rule in profile["syscalls"]:
        rule["names"] = [name for name in rule["names"] if name not in ("clone", "clone3")]
    flags = {"index": 0, "op": "SCMP_CMP_MASKED_EQ", "value": NAMESPACE_FLAGS, "valueTwo": 0}
    profile["syscalls"] += [
        {"names": ["clone"], "action": "SCMP_ACT_ALLOW", "args": [flags]},
        {"names": ["clone3"], "action": "SCMP_ACT_ERRNO", "errnoRet": errno.ENOSYS},
    ]
    return profile | {"defaultErrnoRet": errno.EPERM}


def compile_to(path, profile):
    seccomp = ctypes.CDLL("libseccomp.so.2")
    seccomp.seccomp_init.restype = ctypes.c_void_p
    assert profile["defaultAction"] == "SCMP_ACT_ERRNO"
    default = ERRNO | profile["defaultErrnoRet"]
    context = ctypes.c_void_p(seccomp.seccomp_init(default))
    for rule in profile["syscalls"]:
        action = ALLOW if rule["action"] == "SCMP_ACT_ALLOW" else ERRNO | rule["errnoRet"]
        tests = [
            Comparison(test["index"], COMPARISONS[test["op"]], test["value"], test["valueTwo"])
            for test in rule.get("args") or []
        ]
        array = (Comparison * len(tests))(*tests)
        for name in rule["names"]:
            number = seccomp.seccomp_syscall_resolve_name(name.encode())
            if number >= 0 and action != default:
                assert not seccomp.seccomp_rule_add_array(
                    context, action, number, len(tests), array
                )
    with open(path, "wb") as file:
        assert not seccomp.seccomp_export_bpf(context, file.fileno())
    seccomp.seccomp_release(context)
