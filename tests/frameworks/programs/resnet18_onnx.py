"""ResNet-18 with random weights in ONNX Runtime, on one thread.

`run N` answers the seconds that N inferences took, and `profiled N` does so in a session that has
ONNX Runtime's own profiler on.
"""

import sys
import tempfile
import time

import numpy as np
import onnxruntime as ort
from onnx import TensorProto, helper, numpy_helper

SHAPE = (1, 3, 224, 224)
random = np.random.default_rng(0)
nodes, weights = [], []


def node(op_type, *inputs, **attributes):
    name = f"{op_type.lower()}{len(nodes)}"
    nodes.append(helper.make_node(op_type, inputs, [name], name=name, **attributes))
    return name


def weight(values):
    weights.append(numpy_helper.from_array(values.astype("f"), f"weight{len(weights)}"))
    return weights[-1].name


def convolution(x, inputs, outputs, size, stride):
    """With its batch normalization."""
    kernel = random.normal(0, (inputs * size * size) ** -0.5, (outputs, inputs, size, size))
    x = node("Conv", x, weight(kernel), strides=[stride] * 2, pads=[size // 2] * 4)
    statistics = [weight(random.uniform(low, low + 0.1, outputs)) for low in (1, 0, 0, 1)]
    return node("BatchNormalization", x, *statistics)


def block(x, inputs, outputs):
    stride = outputs // inputs
    y = node("Relu", convolution(x, inputs, outputs, 3, stride))
    y = convolution(y, outputs, outputs, 3, 1)
    shortcut = x if stride == 1 else convolution(x, inputs, outputs, 1, stride)
    return node("Relu", node("Add", y, shortcut))


def resnet18():
    x = node("Relu", convolution("image", 3, 64, 7, 2))
    x = node("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    inputs = 64
    for outputs in (64, 64, 128, 128, 256, 256, 512, 512):
        x, inputs = block(x, inputs, outputs), outputs
    x = node("Flatten", node("GlobalAveragePool", x))
    x = node("Gemm", x, weight(random.normal(0, 0.04, (512, 1000))), weight(np.zeros(1000)))
    image = helper.make_tensor_value_info("image", TensorProto.FLOAT, SHAPE)
    scores = helper.make_tensor_value_info(x, TensorProto.FLOAT, [1, 1000])
    graph = helper.make_graph(nodes, "resnet18", [image], [scores], weights)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    return model.SerializeToString()


def warm_session(profile_prefix=None):
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    if profile_prefix:
        options.enable_profiling = True
        options.profile_file_prefix = profile_prefix
    session = ort.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    time_runs(session, 2)
    return session


def time_runs(session, count):
    start = time.perf_counter()
    for _ in range(count):
        session.run(None, feed)
    return time.perf_counter() - start


def time_profiled_runs(count):
    with tempfile.TemporaryDirectory() as folder:
        session = warm_session(f"{folder}/profile")
        seconds = time_runs(session, count)
        session.end_profiling()
    return seconds


model = resnet18()
feed = {"image": random.normal(size=SHAPE).astype("f")}
plain = warm_session()
print("ready", flush=True)
for line in sys.stdin:
    command, count = line.split()
    timed = {"run": lambda n: time_runs(plain, n), "profiled": time_profiled_runs}[command]
    print(timed(int(count)), flush=True)
