"""Checks each row of the table against the vendors' prototypes.

A generated program makes every call through its real declaration, to a function that only fills in
the outputs. What each span must hold is worked out from the parameters' names, not from the table.
"""

import functools
import json
import math
import re
import subprocess

import pytest
import toolkits
from harness import ROOT, chrome_events, run, spans

ROWS = (ROOT / "gpu/calls/rows_x86_64.c").read_text()
SYMBOLS = {
    word
    for text in re.findall(r'"([^"]*)"', ROWS)
    for word in text.split()
    if re.fullmatch(r"_*(cu|hip|nccl)\w+", word)
}
# No header here declares these. Other tests make the first three; the rest are from later ROCm.
UNDECLARED = {
    *("__cudaGetKernel", "__cudaUnregisterFatBinary", "__hipUnregisterFatBinary"),
    *("hipLaunchKernelExC", "hipModuleLaunchCooperativeKernel", "ncclAllToAll"),
}
NVIDIA = "#include <cuda.h>\n#include <cuda_runtime_api.h>\n"
HEADERS = {
    **dict.fromkeys(toolkits.VERSIONS, NVIDIA),
    toolkits.MAIN: NVIDIA + "#include <nccl.h>\n",
    "hip": "#include <hip/hip_runtime_api.h>\n#include <hip/hip_ext.h>\n",
}
VERSION_MARKS = {"cudaLaunchCooperativeKernelMultiDevice", "cudaMemDiscardBatchAsync"}
KERNEL, NEW_KERNEL, MODULE, OUTPUT, PITCH = 0xA000, 0xA100, 0xB000, 0xC00000000000, 512
WIDE = 2**33

GRID, BLOCK = {"grid": "2,3,4"}, {"block": "5,6,7"}
EXTENT = "$.extent = { 100, 20, 3 };"
STREAM = {"stream_handle": "0x500000000"}


def dims(field, x):
    return f"{field}.x = {x}; {field}.y = {x + 1}; {field}.z = {x + 2};"


def value(number):
    return f"$ = (decltype($)){number}UL;"


# By a parameter's name: the code that sets it, and what the span then has. A factor is of `bytes`.
BY_NAME = {
    "stream hStream": (value(0x500000000), STREAM),
    "event hEvent": (value(0x600000000), {"event_handle": "0x600000000"}),
    "graphExec hGraphExec": (value(0x700000000), {"graph_handle": "0x700000000"}),
    "f func function_address": (value(KERNEL), {"kernel": "known"}),
    "gridDim numBlocks": (dims("$", 2), GRID),
    "blockDim dimBlocks": (dims("$", 5), BLOCK),
    "sharedMem sharedMemBytes": (value(48), {"dynamic_shared": 48}),
    "count size sizeBytes bytesize ByteCount N sendcount recvcount": (
        value(WIDE),
        {"factor": WIDE},
    ),
    "width Width WidthInBytes": (value(100), {"factor": 100}),
    "height Height": (value(20), {"factor": 20}),
    "extent": ("$ = { 100, 20, 3 };", {"factor": 6000}),
    "kind": (value(2), {"direction": "DtoH"}),
    "numOps": (value(3), {"copies": 3}),
    "datatype": ("$ = ncclFloat64;", {"factor": 8, "type": "float64", "count": WIDE}),
    "op": ("$ = ncclMin;", {"reduction": "min"}),
    "root": (value(11), {"root": 11}),
    "peer": (value(12), {"peer_rank": 12}),
    "rank myrank": (value(13), {"rank": 13}),
    "nranks ndev": (value(14), {"ranks": 14}),
    "color": (value(15), {"color": 15}),
    "comm": (value(0x800000000), {"communicator": "0x800000000"}),
    "handle": (value(0x900000000), {"memory_handle": "0x900000000"}),
    "module hmod library": (value(MODULE), {}),
    "kernel symbolPtr entryFuncAddr": (value(KERNEL), {}),
    "name kname": ('$ = "found";', {}),
}
BY_NAME = {name: rule for names, rule in BY_NAME.items() for name in names.split()}
for axis, number in zip("XYZ", (2, 3, 4), strict=True):
    BY_NAME[f"gridDim{axis}"] = (value(number), GRID)
    BY_NAME[f"blockDim{axis}"] = BY_NAME[f"localWorkSize{axis}"] = (value(number + 3), BLOCK)
    BY_NAME[f"globalWorkSize{axis}"] = (value(number * (number + 3)), GRID)

LAUNCH = {**GRID, **BLOCK, "dynamic_shared": 48, **STREAM}
AREA = "$.WidthInBytes = 100; $.Height = 20;"
TYPES = "$.srcMemoryType = CU_MEMORYTYPE_DEVICE; $.dstMemoryType = CU_MEMORYTYPE_HOST;"
PEERS = {"from_device": 1, "to_device": 2, "direction": "PtoP"}
# By the struct that a parameter points to.
BY_STRUCT = {
    "cudaLaunchConfig_t": (
        dims("$.gridDim", 2)
        + dims("$.blockDim", 5)
        + "$.dynamicSmemBytes = 48; $.stream = (cudaStream_t)0x500000000;",
        LAUNCH,
    ),
    "CUlaunchConfig": (
        "$.gridDimX = 2; $.gridDimY = 3; $.gridDimZ = 4; $.sharedMemBytes = 48;"
        "$.blockDimX = 5; $.blockDimY = 6; $.blockDimZ = 7; $.hStream = (CUstream)0x500000000;",
        LAUNCH,
    ),
    "cudaMemcpy3DParms": (
        EXTENT + "$.kind = cudaMemcpyDeviceToHost;",
        {"factor": 6000, "direction": "DtoH"},
    ),
    "hipMemcpy3DParms": (
        EXTENT + "$.kind = hipMemcpyDeviceToHost;",
        {"factor": 6000, "direction": "DtoH"},
    ),
    "cudaMemcpy3DPeerParms": (
        EXTENT + "$.srcDevice = 1; $.dstDevice = 2;",
        {"factor": 6000, **PEERS},
    ),
    "CUDA_MEMCPY2D": (AREA + TYPES, {"factor": 2000, "direction": "DtoH"}),
    "CUDA_MEMCPY3D": (AREA + TYPES + "$.Depth = 3;", {"factor": 6000, "direction": "DtoH"}),
    "CUDA_MEMCPY3D_PEER": (AREA + "$.Depth = 3;", {"factor": 6000}),
    "CUmemAllocationProp": ("$.location.type = CU_MEM_LOCATION_TYPE_DEVICE;", {}),
}


def compiler(toolkit):
    folder = toolkits.include(toolkits.MAIN if toolkit == "hip" else toolkit)
    return ["clang++", "-x", "c++", "-w", "-D__HIP_PLATFORM_AMD__", "-isystem", folder]


def functions_in(node):
    for inner in node.get("inner", []):
        if inner["kind"] == "LinkageSpecDecl":
            yield from functions_in(inner)
        elif inner["kind"] == "FunctionDecl":
            yield inner


@functools.cache
def prototypes(toolkit):
    """Name: the linker's name, and the type and name of each parameter."""
    prefix = "hip" if toolkit == "hip" else "c"
    dump = ["-fsyntax-only", "-Xclang", "-ast-dump=json", "-Xclang", f"-ast-dump-filter={prefix}"]
    command = [*compiler(toolkit), *dump, "-"]
    text = subprocess.check_output(command, input=HEADERS[toolkit], text=True)
    nodes = json.loads("[" + text.replace("\n}\n{", "\n},\n{") + "]")
    return {
        node["name"]: (
            node["mangledName"],
            [
                (inner["type"]["qualType"], inner.get("name", ""))
                for inner in node.get("inner", [])
                if inner["kind"] == "ParmVarDecl"
            ],
        )
        for node in functions_in({"inner": nodes})
        if node["name"] in SYMBOLS | VERSION_MARKS
        and not any(inner["kind"] == "CompoundStmt" for inner in node.get("inner", []))
    }


def is_output(function, index, kind, name):
    makes = re.search("lloc|Create|GetF|GetKernel|CommInitRank", function)
    return (makes and index == 0) or name == "newcomm" or (name.endswith("itch") and "*" in kind)


def rule_for(function, index, kind, name):
    """The code that gives the parameter `$` its value, and what the span then has."""
    struct = re.sub(r"const |struct | \*", "", kind)
    if struct in BY_STRUCT:
        code, facts = BY_STRUCT[struct]
        return f"static {struct} s; {code.replace('$', 's')} $ = &s;", facts
    if is_output(function, index, kind, name):
        facts = {"address": OUTPUT}
        if name == "handle" or "nccl" in function:
            facts = {"memory_handle" if name == "handle" else "communicator": hex(OUTPUT)}
        return f"static long o{index}; $ = (decltype($))&o{index};", {} if index == 1 else facts
    if "Batch" in function and name in ("sizes", "count"):
        sizes = "static size_t s[40] = { 1, 20 }; s[39] = 300; $ = s;"
        return (sizes, {"factor": 321}) if name == "sizes" else (value(40), {"copies": 40})
    if "Peer" in function and kind == "int":
        return value(1 if name.startswith("src") else 2), PEERS
    if re.search("Free|egister|Map|Unmap", function) and index == 0:
        return value(0xD00000000), {"address": 0xD00000000}
    if "Pitch" in function and name.lower().startswith("width"):
        return value(100), {"factor": PITCH}
    if kind == "dim3" and name == "blockDimX":
        return BY_NAME["blockDim"]
    if name == "comm" and function == "ncclCommSplit":
        return value(0x800000000), {"parent_communicator": "0x800000000"}
    if name == "comm" and function == "ncclCommInitAll":
        return "", {}
    return BY_NAME.get(name, ("memset((void *)&$, 0x11, sizeof($));", {}))


def call_of(function, parameters):
    """The code of one call, and its span's arguments."""
    code, facts, factors = "", {"result": 0}, []
    for index, (kind, name) in enumerate(parameters):
        setting, more = rule_for(function, index, kind, name)
        code += f"{kind} p{index}{{}}; {setting.replace('$', f'p{index}')}\n"
        factors += [more["factor"]] if "factor" in more else []
        facts |= {key: fact for key, fact in more.items() if key != "factor"}
    if unit := re.search(r"Memset(?:D2)?D(\d+)", function):
        factors.append(int(unit[1]) // 8)
    if factors:
        facts["bytes"] = math.prod(factors)
    if direction := re.search("[HD]to[HD]|^cuMemcpyPeer", function):
        facts["direction"] = direction[0].replace("cuMemcpyPeer", "PtoP")
    arguments = ", ".join(f"p{index}" for index in range(len(parameters)))
    return f"{{ {code} {function}({arguments}); }}\n", facts


def callee_of(function, symbol, parameters):
    declared = ", ".join(f"{kind} p{index}" for index, (kind, _) in enumerate(parameters))
    body = "".join(
        f"*(long *)p{index} = {PITCH if index == 1 else 'next_output'};"
        for index, parameter in enumerate(parameters)
        if is_output(function, index, *parameter)
    )
    head = f"int fake_{function}({declared})"
    return f'{head} asm("{symbol}");\n{head} {{ {body} return 0; }}\n'


def trace(toolkit, body, folder):
    """The spans of a program with this body, in which `make(FUNCTION, ...)` takes any types."""
    callees = "".join(callee_of(name, *rest) for name, rest in prototypes(toolkit).items())
    head = f"#include <string.h>\n{HEADERS[toolkit]}extern long next_output;\n"
    (folder / "callees.cpp").write_text(f"{head}long next_output = {OUTPUT};\n{callees}")
    make = "template <class R, class... P, class... A> void make(R (*f)(P...), A... a)"
    (folder / "main.cpp").write_text(f"{head}{make} {{ f((P)a...); }}\nint main() {{\n{body}}}")
    sources = [folder / "main.cpp", folder / "callees.cpp"]
    subprocess.run([*compiler(toolkit), *sources, "-rdynamic", "-o", folder / "job"], check=True)
    run("-o", folder / "out", "--sources", "cuda,hip,nccl", "--", folder / "job")
    events = chrome_events(folder / "out")
    return sorted(spans(events), key=lambda span: span["ts"]), events


def is_shown(function):
    return not re.search("GetF|GetKernel|Unload|Reset|CtxDestroy", function)


def look_up(toolkit, name, handle=KERNEL, module=MODULE):
    function = "hipModuleGetFunction" if toolkit == "hip" else "cuModuleGetFunction"
    return (
        f'{{ long h; next_output = {handle}; make({function}, &h, {module}L, "{name}"); }}'
        f"next_output = {OUTPUT};\n"
    )


def launch(toolkit, handle=KERNEL):
    function = "hipModuleLaunchKernel" if toolkit == "hip" else "cuLaunchKernel"
    return f"make({function}, {handle}L, 1, 1, 1, 1, 1, 1, 0, 0L, 0L, 0L);\n"


def each_toolkit(*quick):
    marks = {name: [] if name in quick else [pytest.mark.slow] for name in HEADERS}
    return pytest.mark.parametrize("toolkit", [pytest.param(n, marks=m) for n, m in marks.items()])


@each_toolkit("12.9", toolkits.MAIN, "hip")
def test_each_span_has_the_arguments_of_its_call(toolkit, tmp_path):
    calls = {
        function: call_of(function, parameters)
        for function, (_, parameters) in prototypes(toolkit).items()
        if function in SYMBOLS and is_shown(function)
    }
    body = look_up(toolkit, "known") + "".join(code for code, _ in calls.values())
    found, _ = trace(toolkit, body, tmp_path)
    assert len(calls) > 50
    assert [span["name"] for span in found] == [name.removesuffix("_v2") for name in calls]
    assert {name: span["args"] for name, span in zip(calls, found, strict=True)} == {
        name: facts for name, (_, facts) in calls.items()
    }


@each_toolkit(toolkits.MAIN)
def test_each_change_to_a_handle_is_followed(toolkit, tmp_path):
    body, expected = "", []
    for function, (_, parameters) in prototypes(toolkit).items():
        if is_shown(function):
            continue
        names = {name for _, name in parameters}
        body += look_up(toolkit, "known") + look_up(toolkit, "other", NEW_KERNEL, MODULE + 1)
        body += f"next_output = {NEW_KERNEL};" + call_of(function, parameters)[0]
        body += launch(toolkit) + launch(toolkit, NEW_KERNEL)
        if "Get" in function:
            expected += ["known", "found" if names & {"name", "kname"} else "known"]
        else:
            expected += [None, "other" if "Unload" in function else None]
    found, _ = trace(toolkit, body, tmp_path)
    assert len(expected) >= 6
    assert [span["args"].get("kernel") for span in found] == expected


def test_physical_memory_lives_while_it_is_held_or_mapped(tmp_path):
    body = f"""
        CUmemAllocationProp device{{}};
        long handle;
        device.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
        make(cuMemCreate, &handle, 4096, &device, 0);
        make(cuMemMap, 0x10000, 4096, 0, {OUTPUT}, 0);
        make(cuMemRelease, {OUTPUT});
        make(cuMemRetainAllocationHandle, &handle, 0x10000L);
        make(cuMemUnmap, 0x10000, 4096);
        make(cuCtxSynchronize);
        make(cuMemRelease, {OUTPUT});
    """
    found, events = trace(toolkits.MAIN, body, tmp_path)
    made, freed = (event for event in events if event.get("cat") == "memory")
    assert (made["name"], freed["name"], freed["args"]["bytes"]) == ("alloc", "free", 4096)
    assert freed["ts"] == found[-1]["ts"]


@pytest.mark.slow
def test_no_row_escapes_these_checks():
    assert SYMBOLS - {name for toolkit in HEADERS for name in prototypes(toolkit)} == UNDECLARED


@pytest.mark.parametrize("toolkit", [toolkits.MAIN, "hip"])
def test_failures_have_the_vendors_names(toolkit, tmp_path):
    lister = tmp_path / "list.c"
    lister.write_text("""#include "gpu/calls/results.c"
        #include <stdio.h>
        int main(void) {
            for (int api = API_RUNTIME; api <= API_NCCL; api++)
                for (int result = 0; result < 1000; result++)
                    if (result_name(api, result))
                        printf("%s == %d\\n", result_name(api, result), result);
        }""")
    subprocess.run(["gcc", f"-I{ROOT}", f"-I{ROOT}/user", lister, "-o", tmp_path / "l"], check=True)
    facts = subprocess.check_output(tmp_path / "l", text=True).splitlines()
    facts = [fact for fact in facts if fact.startswith("hip") == (toolkit == "hip")]
    source = HEADERS[toolkit] + "".join(f'static_assert({fact}, "");\n' for fact in facts)
    assert len(facts) > 30
    subprocess.run([*compiler(toolkit), "-fsyntax-only", "-"], input=source, text=True, check=True)
