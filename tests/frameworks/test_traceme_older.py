"""The source traceme on older wheels, whose recorders are built in other ways."""

from traceme_checks import Checks


class TestTensorFlowWithOneRecorderObject(Checks):
    environment = "tensorflow-2.15"

    def test_events_are_on_their_threads_even_if_those_ended(self, default):
        """This recorder frees an ended thread's queue when the next thread begins."""
        tids = {span["tid"] for span in default.spans(name="brief")}
        assert default.short_threads[-1] in tids <= set(default.short_threads)
        assert "drops the last events of a thread" in default.source("traceme")["reason"]


class TestTensorFlowWithoutFlush(Checks):
    environment = "tensorflow-2.19"


class TestJaxInItsExtension(Checks):
    environment = "jax-0.4"
