"""The Python package in real PyTorch programs."""

import subprocess

import environments
import python_package
from harness import PATIENCE, ROOT, chrome_events, report, spans


def run_program(program, logdir):
    command = [environments.python("pytorch"), program, logdir]
    environment = python_package.environment(OMP_NUM_THREADS=1)
    return subprocess.check_output(command, env=environment, text=True, timeout=PATIENCE)


def test_the_example_records_its_own_operators_within_its_scopes(tmp_path):
    assert run_program(ROOT / "examples/profile_training.py", tmp_path).startswith("10 steps of ")
    events = chrome_events(tmp_path)
    forwards, products = spans(events, "scope", "forward"), spans(events, "cpu_op", "aten::addmm")
    assert [span["args"]["inputs"] for span in forwards] == [
        "<Tensor [256, 256] torch.float32>"
    ] * 10
    assert [
        sum(0 <= op["ts"] - span["ts"] <= span["dur"] for op in products) for span in forwards
    ] == [2] * 10
    assert {each["name"]: each["status"] for each in report(tmp_path)["sources"]}["pytorch"] == "ok"


def test_torch_compile_takes_a_model_with_scopes(tmp_path):
    run_program(environments.PROGRAMS / "torch_scoped.py", tmp_path)
    assert [span["name"] for span in spans(chrome_events(tmp_path), "scope")] == ["model", "inner"]
