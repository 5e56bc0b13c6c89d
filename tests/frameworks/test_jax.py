"""The source traceme, on JAX's wheel."""

from traceme_checks import Checks


class TestJax(Checks):
    framework = "jax"

    def test_an_operators_type_is_its_name_without_the_number(self, default):
        types = {span["name"]: span["args"]["op_type"] for span in default.spans("cpu_op")}
        assert {kind for name, kind in types.items() if name.startswith("sort.")} == {"sort"}
