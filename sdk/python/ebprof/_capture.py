"""A program's capture of itself, through <ebprof/capture.h>."""

import atexit
import logging
import os
import threading
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ._platform import IS_SUPPORTED
from ._program import Error, StrPath, as_arguments, find, report

if TYPE_CHECKING or IS_SUPPORTED:
    from ._native import Capture

_log = logging.getLogger("ebprof")
_running: "Profile | None" = None
# Held during a start or a stop. Nobody waits for it, since that could be a signal handler.
_changing = threading.Lock()


class Profile:
    """Records this process for the length of a `with` block. It takes what start() takes."""

    __module__ = "ebprof"

    def __init__(
        self,
        logdir: StrPath,
        *,
        server: str | None = None,
        program: StrPath | None = None,
        **options: object,
    ) -> None:
        self._folder: Path | None = None
        self._logdir = os.fsencode(logdir)
        self._server = server
        self._program = program
        self._arguments = tuple(map(os.fsencode, as_arguments(options)))

    @property
    def folder(self) -> Path:
        """Where its capture is. Raises Error until it has started."""
        if self._folder is None:
            raise Error("there is no folder yet; ask for it in or after the `with` block")
        return self._folder

    def __enter__(self) -> "Profile":
        self._start()
        return self

    def __exit__(self, kind: object, raised: object, traceback: object, /) -> None:
        # It is not running in a forked child, or after stop().
        if _running is self and kind is None:
            stop()
        elif _running is self:
            _stop_without_raising()

    def report(self, **options: object) -> dict[str, Any]:
        """ebprof.report() of this capture."""
        if self._folder is None or _running is self:
            raise Error("there is no report yet; ask for it after the `with` block")
        return report(self.folder, program=self._program, **options)

    def _start(self) -> Path:
        global _running
        if not IS_SUPPORTED:
            raise Error("ebprof records only CPython on x86-64 Linux")
        server = os.environ.get("EBPROF_SERVER", "") if self._server is None else self._server
        words = self._logdir, os.fsencode(find(self._program)), os.fsencode(server)
        if not (lock := _changing).acquire(blocking=False):
            raise Error("a capture is starting or stopping; wait for that")
        try:
            if _running:
                raise Error(f"a capture into '{_running.folder}' is running; stop it first")
            self._capture = Capture()
            self._folder = folder = _take(*self._capture.start(*words, self._arguments))
            _running = self
            return folder
        finally:
            # Or Ctrl-C, once it had begun, would leave a capture that nothing can stop.
            if _running is not self:
                vars(self).pop("_capture", None)
            lock.release()


def start(
    logdir: StrPath, *, server: str | None = None, program: StrPath | None = None, **options: object
) -> Path:
    """Begins to record this process, and returns the capture's new folder in `logdir`.

    That needs root, or the HOST:PORT of an `ebprof serve` in `server` or $EBPROF_SERVER. Other
    keywords are the command line's options: python_calls=True, func=["a", "b"], label={"k": 1}.
    Raises Error.
    """
    return Profile(logdir, server=server, program=program, **options)._start()


def stop() -> Path:
    """Ends the capture, and returns its folder once the files are whole. Raises Error."""
    global _running
    if not (lock := _changing).acquire(blocking=False):
        raise Error("a capture is starting or stopping; wait for that")
    try:
        profile, _running = _running, None
        if not profile:
            raise Error("this process has no capture running; call start() first")
        return _take(*vars(profile).pop("_capture").stop())
    finally:
        lock.release()


def _take(folder: bytes, error: bytes, warnings: bytes) -> Path:
    for warning in warnings.decode(errors="replace").splitlines():
        _log.warning("ebprof: %s", warning)
    if error:
        raise Error(error.decode(errors="replace"))
    return Path(os.fsdecode(folder))


@atexit.register
def _stop_without_raising() -> None:
    """For when the program has an exception of its own, or is ending."""
    try:
        if _running:
            stop()
    except Error as error:
        _log.error("ebprof: %s", error)


def _leave_to_parent() -> None:
    global _running, _changing
    if _running:
        del _running._capture
    _running, _changing = None, threading.Lock()


if IS_SUPPORTED:
    os.register_at_fork(after_in_child=_leave_to_parent)
