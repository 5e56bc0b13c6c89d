"""Compares ebprof's reading of line tables, given as a library, with this interpreter's own."""

import argparse
import ctypes
import sys
import types


class Table(ctypes.Structure):
    _fields_ = [
        ("minor", ctypes.c_uint),
        ("first_line", ctypes.c_int32),
        ("bytes", ctypes.c_char_p),
        ("size", ctypes.c_size_t),
    ]


def compare(code):
    data = code.co_linetable
    table = ctypes.byref(Table(sys.version_info.minor, code.co_firstlineno, data, len(data)))
    count = 0
    for start, end, line in code.co_lines():
        for instruction in range(start // 2, end // 2):
            assert find(table, instruction) == (line or 0), (code, instruction, line)
            count += 1
    assert find(table, len(code.co_code) // 2) == 0
    return count + sum(compare(c) for c in code.co_consts if isinstance(c, types.CodeType))


find = ctypes.CDLL(sys.argv[1]).line_table_find
with open(argparse.__file__, encoding="utf-8") as source:
    far_apart = "\nfor x in y:" + "\n" * 5000 + "    x()\n"
    print(compare(compile(source.read() + far_apart, "argparse", "exec")))
