"""A running `ebprof serve`, and calls to it through grpcio."""

import functools
import signal
import subprocess
import tempfile
from pathlib import Path

import grpc
import pytest
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from harness import EBPROF, PATIENCE, ROOT, read_line
from readers import read_xspace

FOR_EVER = 2**64 - 1
SERVICES = {"Clock", "Record", "Start", "Stop"}


@functools.cache
def pool():
    with tempfile.NamedTemporaryFile() as out:
        command = ["protoc-c", f"-o{out.name}", "profiler.proto", "recorder.proto"]
        subprocess.run(command, cwd=ROOT / "user/rpc", check=True)
        files = descriptor_pb2.FileDescriptorSet.FromString(out.read()).file
    messages = descriptor_pool.DescriptorPool()
    for file in files:
        messages.Add(file)
    return messages


def message(name):
    return message_factory.GetMessageClass(pool().FindMessageTypeByName(name))


def path_of(method):
    return f"/{'ebprof.Recorder' if method in SERVICES else 'tensorflow.ProfilerService'}/{method}"


def profile_request(ms=200, options=None, keys=None, **fields):
    """`options` are those of ProfileOptions, and `keys` its advanced configuration."""
    entries = [
        {"key": key, "value": {"int64_value" if isinstance(value, int) else "string_value": value}}
        for key, value in (keys or {}).items()
    ]
    options = {"duration_ms": ms, "advanced_configuration": entries} | (options or {})
    return message("tensorflow.ProfileRequest")(opts=options, **fields)


def children_of(pid):
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return [int(child) for child in children]


class Server:
    """From the moment that it says where it listens. `prefix` is a command to run it under."""

    def __init__(self, *arguments, prefix=(), **options):
        self.process = subprocess.Popen(
            [*prefix, EBPROF, "serve", "--listen", "127.0.0.1:0", *map(str, arguments)],
            stderr=subprocess.PIPE,
            bufsize=0,
            **options,
        )
        self.log = ""
        self.address = self.wait_for("listening on ").split()[2]
        self.port = int(self.address.rpartition(":")[2])
        self.connect()

    def connect(self):
        options = [("grpc.enable_http_proxy", 0), ("grpc.use_local_subchannel_pool", 1)]
        options.append(("grpc.max_receive_message_length", -1))
        self.channel = grpc.insecure_channel(self.address, options)

    def wait_for(self, text):
        """The next line of its log that has the text."""
        while True:
            line = read_line(self.process.stderr)
            assert line, f"serve ended without saying {text!r}: {self.log}"
            self.log += line
            if text in line:
                return line

    def child(self, name):
        """The pid of ebprof-network or ebprof-record, or None."""
        for pid in children_of(self.process.pid):
            try:
                if Path(f"/proc/{pid}/comm").read_text() == f"ebprof-{name}\n":
                    return pid
            except (FileNotFoundError, ProcessLookupError):
                pass
        return None

    def begin(self, method, request=None, reply=None):
        """A future of the reply."""
        parse = reply and message(reply).FromString
        call = self.channel.unary_unary(path_of(method), response_deserializer=parse)
        return call.future(request.SerializeToString() if request else b"", timeout=PATIENCE)

    def call(self, method, request=None, reply=None):
        return self.begin(method, request, reply).result()

    def begin_profile(self, *arguments, **fields):
        request = profile_request(*arguments, **fields)
        return self.begin("Profile", request, "tensorflow.ProfileResponse")

    def profile(self, *arguments, **fields):
        return self.begin_profile(*arguments, **fields).result()

    def terminate(self, session_id):
        self.call("Terminate", message("tensorflow.TerminateRequest")(session_id=session_id))

    def record(self, **fields):
        """The stream of events."""
        parse = message("ebprof.RecordEvent").FromString
        call = self.channel.unary_stream(path_of("Record"), response_deserializer=parse)
        return call(message("ebprof.RecordRequest")(**fields).SerializeToString(), timeout=PATIENCE)

    def stop(self, number=signal.SIGTERM):
        self.process.send_signal(number)
        self.log += self.process.communicate(timeout=PATIENCE)[1].decode()
        return self.process.returncode

    def kill(self):
        self.channel.close()
        self.process.kill()
        self.process.wait()


@pytest.fixture
def serve():
    """serve(*arguments) gives a Server."""
    servers = []

    def start_server(*arguments, **options):
        servers.append(Server(*arguments, **options))
        return servers[-1]

    yield start_server
    for server in servers:
        server.kill()


def xspace_of(reply):
    (data,) = [tool.data for tool in reply.tool_data if "xplane.pb" in tool.name] or [reply.xspace]
    return data


def trace_of(reply):
    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(xspace_of(reply))
        return read_xspace(file.name)


def refusal(call, *arguments, **fields):
    """The status and the words with which it fails."""
    with pytest.raises(grpc.RpcError) as caught:
        call(*arguments, **fields)
    return caught.value.code().name, caught.value.details()
