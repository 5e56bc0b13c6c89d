"""Compares all that gpu/*/abi*.h declares with the vendors' own headers.

The compiler lists the declarations, so none can be forgotten. A field named unused* is skipped, and
a struct that ends with `rest[]` is a prefix, whose size is not compared.
"""

import json
import re
import subprocess

import pytest
import toolkits
from harness import ROOT

HEADERS = sorted(ROOT.glob("gpu/*/abi*.h"))
CLANG = ["clang", "-x", "c++", "-std=c++17", "-w", "-D__HIP_PLATFORM_AMD__", f"-I{ROOT}"]
# What the calling convention makes of a type, and of a function's parameters and result.
PRELUDE = """
#include <stddef.h>
#define TEXT_OF(name) #name
#define SPELLS(name, text) !__builtin_strcmp(TEXT_OF(name), text)
template <class T> constexpr long long shape = sizeof(T) * 2 + __is_floating_point(T);
template <> constexpr long long shape<void> = 1;
template <class T> struct pointer_to { static constexpr long long value = shape<T>; };
template <class R, class... A> struct pointer_to<R (*)(A...)> {
    static constexpr long long fold() {
        unsigned long long sum = shape<R>;
        ((sum = sum * 131 + shape<A>), ...);
        return sum >> 1 ^ sum << 63 >> 1;
    }
    static constexpr long long value = fold();
};
"""


@pytest.fixture(autouse=True)
def no_ccache(monkeypatch):
    """It can answer with the syntax tree of an earlier version of a header."""
    monkeypatch.setenv("CCACHE_DISABLE", "1")


def field_paths(record, prefix=""):
    """Those of a nested struct or union with no type name follow their field's."""
    nested = None
    for node in record.get("inner", []):
        if node["kind"] == "RecordDecl":
            nested = node
        elif node["kind"] == "FieldDecl":
            name = node.get("name", "")
            if not name.startswith("unused"):
                yield from [prefix + name] if name else []
                if nested and "[" not in node["type"]["qualType"]:
                    yield from field_paths(nested, f"{prefix}{name}." if name else prefix)
            nested = None


def struct_facts(name, record):
    paths = list(field_paths(record))
    if "rest" not in paths:
        yield f"sizeof({name})"
    for path in paths:
        if path != "rest":
            yield f"offsetof({name}, {path})"
            yield f"shape<decltype((({name} *)0)->{path})>"


def declarations(header):
    """The top-level nodes of the file itself, which follow those of its includes."""
    dump = ["clang", "-x", "c", f"-I{ROOT}", "-fsyntax-only", "-Xclang", "-ast-dump=json", header]
    includes = re.findall(r"#include.*", header.read_text())

    def nodes(*command, source=None):
        output = subprocess.run(command, input=source, capture_output=True, text=True, check=True)
        return json.loads(output.stdout)["inner"]

    included = nodes(*dump[:-1], f"-I{header.parent}", "-", source="\n".join(includes))
    return nodes(*dump)[len(included) :]


def facts_of(header):
    """Constant expressions, and the names of the functions."""
    facts, functions, record = [], [], None
    for node in declarations(header):
        kind, name = node["kind"], node.get("name")
        if kind == "EnumDecl":
            facts += [c["name"] for c in node["inner"] if c["kind"] == "EnumConstantDecl"]
        elif kind == "TypedefDecl" and record and "*" not in node["type"]["qualType"]:
            facts += struct_facts(name, record)
        elif kind == "TypedefDecl":
            facts.append(f"pointer_to<{name}>::value")
        elif kind == "FunctionDecl" and not node.get("isImplicit"):
            facts.append(f"pointer_to<decltype(&{name})>::value")
            functions.append(name)
        record = node if kind == "RecordDecl" and node.get("completeDefinition") else None
    return facts, functions


def our_values(header, facts, folder):
    prints = "".join(f'__builtin_printf("%lld\\n", (long long)({fact}));\n' for fact in facts)
    source = f'#include "{header}"\n{PRELUDE}\nint main() {{\n{prints}}}'
    subprocess.run([*CLANG, "-", "-o", folder / "ours"], input=source, text=True, check=True)
    return dict(
        zip(facts, subprocess.check_output(folder / "ours", text=True).split(), strict=True)
    )


def compare(names, values, functions, version):
    """The facts that this toolkit contradicts, and those that it knows nothing of."""
    source = "".join(f"#if __has_include(<{n}>)\n#include <{n}>\n#endif\n" for n in names) + PRELUDE
    # dlsym would find the old function, where a macro gives programs a newer one.
    source += "".join(f'static_assert(SPELLS({f}, "{f}"), "renamed: {f}");\n' for f in functions)
    source += '#line 1 "facts"\n'
    source += "".join(f"static_assert((long long)({f}) == {v}LL);\n" for f, v in values.items())
    options = ["-fsyntax-only", "-ferror-limit=0", "-fno-spell-checking"]
    errors = subprocess.run(
        [*CLANG, *options, *toolkits.header_flags(version, "clang", "c++"), "-"],
        input=source,
        text=True,
        capture_output=True,
    ).stderr
    facts, wrong, unknown = list(values), set(), set()
    for file, line, text in re.findall(r"^(\S+?):(\d+):\d+: .*?error: (.*)", errors, re.MULTILINE):
        if file != "facts":
            wrong.add(re.sub(r".*(renamed: \w+).*", r"\1", text))
        else:
            failed = re.match(r"static.assert(ion)? failed", text)
            (wrong if failed else unknown).add(facts[int(line) - 1])
    return wrong, unknown


def problems_of(header, folder):
    text = header.read_text()
    names = re.search(r"Checked against: (.*\.h)", text)[1].split()
    facts, functions = facts_of(header)
    values = our_values(header, list(dict.fromkeys(facts)), folder)
    problems = [f"a macro cannot be compared: {m}" for m in re.findall(r"#define (\w+)", text)]
    never_seen = set(values)
    for version in toolkits.VERSIONS:
        wrong, unknown = compare(names, values, functions, version)
        problems += [f"differs in {version}: {fact}" for fact in sorted(wrong)]
        never_seen &= unknown
    assert values
    return problems + [f"in no toolkit: {fact}" for fact in sorted(never_seen)]


@pytest.mark.parametrize("header", HEADERS, ids=lambda path: str(path.relative_to(ROOT)))
def test_our_declarations_are_the_vendors(header, tmp_path):
    assert problems_of(header, tmp_path) == []


def test_each_kind_of_mistake_is_found(tmp_path):
    header = tmp_path / "abi.h"
    header.write_text("""/* Checked against: nvml.h */
        #include <stdint.h>
        enum { NVML_SUCCESS = 0, NVML_ERROR_TIMEOUT = 11, NVML_MADE_UP };
        typedef struct { uint32_t memory, gpu, unused; } nvmlUtilization_t;
        typedef struct { uint64_t total; double free; char rest[]; } nvmlMemory_t;
        typedef struct device *nvmlDevice_t;
        int nvmlInit(void);
        int nvmlShutdown(void);
        int nvmlDeviceGetIndex(nvmlDevice_t device, unsigned index);
    """)
    problems = problems_of(header, tmp_path)
    assert [p for p in problems if "13.0" in p or "differs" not in p] == [
        "differs in 13.0: NVML_ERROR_TIMEOUT",
        "differs in 13.0: offsetof(nvmlUtilization_t, gpu)",
        "differs in 13.0: offsetof(nvmlUtilization_t, memory)",
        "differs in 13.0: pointer_to<decltype(&nvmlDeviceGetIndex)>::value",
        "differs in 13.0: renamed: nvmlInit",
        "differs in 13.0: shape<decltype(((nvmlMemory_t *)0)->free)>",
        "differs in 13.0: sizeof(nvmlUtilization_t)",
        "in no toolkit: NVML_MADE_UP",
    ]


def test_a_header_that_a_toolkit_lacks_is_not_taken_from_elsewhere():
    facts = {"CUPTI_PM_SAMPLING_TRIGGER_MODE_GPU_TIME_INTERVAL": 1}
    assert compare(["cupti_pmsampling.h"], facts, [], "12.1") == (set(), set(facts))
    assert compare(["cupti_pmsampling.h"], facts, [], "13.0") == (set(), set())
