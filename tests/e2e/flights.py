"""Runs the flight recorder, and reads its saves."""

import functools
import re
import signal
import threading
from pathlib import Path

from harness import PATIENCE, Recording, chrome_events, report, spans, wait_until


class Save:
    def __init__(self, folder):
        self.folder = Path(folder)

    @functools.cached_property
    def report(self):
        return report(self.folder)

    @property
    def why(self):
        return self.report["flight_recorder"]

    @functools.cached_property
    def events(self):
        return chrome_events(self.folder)

    def spans(self, name):
        return spans(self.events, name=name)


class Flight(Recording):
    """Its output is read as it comes."""

    def __init__(self, folder, *arguments, **options):
        super().__init__(folder, *arguments, **options)
        self.summary, self.taken = "", 0
        self.readers = [
            threading.Thread(target=self.read, args=pair, daemon=True)
            for pair in (("stderr", self.process.stderr), ("summary", self.process.stdout))
        ]
        for reader in self.readers:
            reader.start()

    def read(self, name, pipe):
        while text := pipe.read(65536):
            setattr(self, name, getattr(self, name) + text.decode(errors="replace"))

    def begun(self):
        """The saves whose captures were written, in order."""
        return [Save(path) for path in re.findall(r"^saving (.*?), because", self.stderr, re.M)]

    def next_save(self):
        """Waits until it has its formats too."""
        wait_until(lambda: len(self.begun()) > self.taken or self.process.poll() is not None)
        if self.process.poll() is not None:
            self.readers[0].join(PATIENCE)
        save = self.begun()[self.taken]
        self.taken += 1
        wait_until(lambda: f"saved to {save.folder}\n" in self.stderr)
        return save

    def ask(self):
        self.process.send_signal(signal.SIGUSR1)
        return self.next_save()

    def wait(self, status=0):
        self.process.wait(PATIENCE)
        for reader in self.readers:
            reader.join(PATIENCE)
        assert self.process.returncode == status, self.stderr
        return self
