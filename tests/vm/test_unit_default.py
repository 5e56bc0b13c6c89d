"""The systemd unit as it is shipped, whose target is the whole machine."""

import pytest
from shipped import served, unit_arguments

pytestmark = pytest.mark.guest


def test_the_units_command_serves_any_process(start, tmp_path):
    target = start("sh", "-c", "echo ready; exec cat")
    with served(unit_arguments(), tmp_path) as capture:
        result = capture("--pid", str(target.pid), "--wait", "2m")
    assert [process["pid"] for process in result["processes"]] == [target.pid]
