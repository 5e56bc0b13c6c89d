"""The source traceme, on JAX's wheel."""

import viewers
from chrome_traces import report_of_real
from job_server_checks import assert_job_server_joins
from traceme_checks import STEPS, Checks


class TestJax(Checks):
    environment = "jax"

    def test_xprof_shows_the_operators(self, default, tmp_path):
        with viewers.serving(tmp_path, ours=default.folder) as xprof:
            rows = xprof.rows("ours", "framework_op_stats", "operation")
        counts = {op["name"]: op["count"] for op in default.report["ops"] if op["cat"] == "cpu_op"}
        assert len(counts) >= 10
        assert {name: rows[name]["occurrences"] for name in counts} == counts

    def test_an_operators_type_is_its_name_without_the_number(self, default):
        types = {span["name"]: span["args"]["op_type"] for span in default.spans("cpu_op")}
        assert {kind for name, kind in types.items() if name.startswith("sort.")} == {"sort"}

    def test_its_trace_json_is_an_input(self, job, tmp_path):
        theirs = job.profile(tmp_path)
        (path,) = tmp_path.glob("plugins/profile/*/*.trace.json.gz")
        result = report_of_real(path, "JAX or TensorFlow")
        assert result["steps"]["count"] == STEPS
        operators = {op["name"] for op in result["ops"] if op["cat"] == "cpu_op"}
        assert operators == {event.name for event in theirs if event.cat == "cpu_op"}


def test_remote_merges_the_profile_of_its_server(hosts, tmp_path):
    assert_job_server_joins("jax", hosts[0], tmp_path)
