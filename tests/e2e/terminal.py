"""Two ways to watch `ebprof top`: its plain frames, and a shell inside tmux."""

import shlex
import signal
import subprocess

from harness import EBPROF, PATIENCE, read_line, report, wait_until


class Frames:
    """top with no terminal, which saves its last window."""

    def __init__(self, folder, *arguments, **options):
        self.folder = folder
        self.process = subprocess.Popen(
            [EBPROF, "top", "-o", folder, *map(str, arguments)],
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            bufsize=0,
            **options,
        )
        while not (line := read_line(self.process.stderr)).startswith("recording"):
            assert line

    def wait_for(self, text, times=1):
        for _ in range(times):
            while text not in (line := read_line(self.process.stdout)):
                assert line

    def stop(self):
        self.process.send_signal(signal.SIGINT)
        self.stdout, stderr = self.process.communicate(timeout=PATIENCE)
        assert self.process.returncode == 0, stderr
        result = report(self.folder)
        assert not result["truncated"]
        return result


class Terminal:
    def __init__(self, folder):
        self.command = ["tmux", "-u", "-f", "/dev/null", "-S", folder / "tmux"]
        shell = f"env LC_ALL=C.UTF-8 TMPDIR={folder} HISTFILE= LINES=30 COLUMNS=120 bash --norc"
        self.tmux("new-session", "-d", "-x", 120, "-y", 30, "-c", folder, shell)

    def tmux(self, *arguments, check=True):
        command = list(map(str, [*self.command, *arguments]))
        return subprocess.run(
            command, capture_output=True, text=True, timeout=PATIENCE, check=check
        ).stdout

    def type(self, *keys):
        self.tmux("send-keys", *keys)

    def top(self, *arguments, before="", after=""):
        self.type(f"{before} {shlex.join(map(str, [EBPROF, 'top', *arguments]))} {after}", "Enter")

    def resize(self, width, height):
        self.tmux("resize-window", "-x", width, "-y", height)

    def wait_for(self, *texts):
        """Returns the first screen that has them all."""

        def has_them():
            self.screen = self.tmux("capture-pane", "-p", "-J")
            return all(text in self.screen for text in texts)

        try:
            wait_until(has_them)
        except AssertionError:
            raise AssertionError(f"{texts} never came:\n{self.screen}") from None
        return self.screen

    def assert_restored(self):
        self.type("echo status $?$(stty -a | grep -oE ' -?(icanon|echo) ')", "Enter")
        self.wait_for("status 0 icanon echo")
        assert self.tmux("display", "-p", "#{alternate_on} #{cursor_flag}").strip() == "0 1"

    def close(self):
        self.tmux("kill-server", check=False)
