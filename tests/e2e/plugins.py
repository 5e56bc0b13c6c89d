"""Builds the plugins that tests load."""

from harness import build

DEVICE = "plugins/device.c"


def plugin(source="plugins/faulty.c", *flags):
    path = build(source, "-shared", "-fPIC", *flags, name="plugin.so")
    for each in path, *path.parents[:3]:
        each.chmod(0o755)
    return path


def options(path, *plans):
    return [word for plan in plans for word in ("--plugin", f"{path}:{plan}")]


def rows(result):
    return {source["name"]: source for source in result["sources"]}


def counts(result, source):
    return {op["name"]: op["count"] for op in result["ops"] if op["cat"] == source}
