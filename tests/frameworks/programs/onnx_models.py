"""Writes the models of the tests into a folder. Each maps the float matrix x to y."""

import sys
from pathlib import Path

import numpy as np
from onnx import TensorProto, helper, numpy_helper

WIDTH = 512


def node(op_type, inputs, output, name="", **attributes):
    return helper.make_node(op_type, inputs.split(), [output], name=name, **attributes)


def constant(name, value):
    return numpy_helper.from_array(np.array(value), name)


def value(name, kind=TensorProto.FLOAT, shape=None):
    return helper.make_tensor_value_info(name, kind, shape)


def save(name, nodes, constants=()):
    graph = helper.make_graph(nodes, name, [value("x")], [value("y")], constants)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    Path(sys.argv[1], f"{name}.onnx").write_bytes(model.SerializeToString())


matrix = constant("w", np.random.default_rng(0).normal(0, 0.04, (WIDTH, WIDTH)).astype("f"))
save(
    "dense",
    [
        node("MatMul", "x w", "a", "fc1"),
        node("Sin", "a", "b", "a name of more than fifteen bytes, ünïcödé"),
        node("MatMul", "b w", "c", "fc2"),
        node("Abs", "c", "d"),
        node("Softmax", "d", "y", "out"),
    ],
    [matrix],
)

body = helper.make_graph(
    [node("Identity", "go", "again", "go_on"), node("Cos", "state", "next", "inner")],
    "body",
    [value("turn", TensorProto.INT64, []), value("go", TensorProto.BOOL, []), value("state")],
    [value("again", TensorProto.BOOL, []), value("next")],
)
for name, turns in ("looped", 3), ("endless", 2**60):
    save(
        name,
        [node("Neg", "x", "a", "before"), node("Loop", "turns true a", "y", "loop", body=body)],
        [constant("turns", turns), constant("true", True)],
    )

# Reshape throws when the sizes do not fit.
save(
    "throwing",
    [node("Neg", "x", "a", "fine"), node("Reshape", "a shape", "y", "thrower")],
    [constant("shape", [7, 11])],
)
save("long_name", [node("Neg", "x", "y", "é" * 200)])
