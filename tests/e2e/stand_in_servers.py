"""Servers on grpcio that stand in for `ebprof serve` and for a job's own, and can misbehave."""

import struct
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
from google.protobuf import empty_pb2, unknown_fields
from harness import PATIENCE, ROOT

CAPTURE = (ROOT / "tests/data/format-1.ebprof").read_bytes()


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, value):
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    value = value.encode() if isinstance(value, str) else value
    return varint(number << 3 | 2) + varint(len(value)) + value


def fixed(number, value):
    return varint(number << 3 | 1) + struct.pack("<Q", value)


def parse(message):
    fields = unknown_fields.UnknownFieldSet(empty_pb2.Empty.FromString(message))
    return {each.field_number: each.data for each in fields}


def now():
    return time.clock_gettime_ns(time.CLOCK_BOOTTIME)


class Server:
    """Its capitalized methods are the calls. With several ports it is several hosts."""

    def __init__(self, ports=1, identity=None, **settings):
        vars(self).update(settings)
        self.stopped = threading.Event()
        self.server = grpc.server(ThreadPoolExecutor(ports + 8), options=[("grpc.so_reuseport", 0)])
        handlers = {
            name: grpc.unary_stream_rpc_method_handler(getattr(self, name))
            if name == "Record"
            else grpc.unary_unary_rpc_method_handler(getattr(self, name))
            for name in dir(self)
            if name[0].isupper()
        }
        self.server.add_generic_rpc_handlers(
            [grpc.method_handlers_generic_handler(self.service, handlers)]
        )
        self.addresses = [f"127.0.0.1:{self.listen(identity)}" for _ in range(ports)]
        self.address = self.addresses[0]
        self.server.start()

    def listen(self, identity):
        if not identity:
            return self.server.add_insecure_port("127.0.0.1:0")
        cert, key, ca = (path.read_bytes() for path in identity)
        credentials = grpc.ssl_server_credentials([(key, cert)], ca, require_client_auth=True)
        return self.server.add_secure_port("127.0.0.1:0", credentials)

    def close(self):
        self.server.stop(0).wait()


class Recorder(Server):
    """`fault` may replace the list of events. One that is a function is called with the context."""

    service = "ebprof.Recorder"
    name, capture, clock_shift = "stand-in", CAPTURE, 0
    fault = staticmethod(lambda events: events)

    def __init__(self, **settings):
        self.starts, self.started = {}, threading.Condition()
        super().__init__(**settings)

    def Clock(self, request, context):
        moment = now() + self.clock_shift
        return fixed(1, moment) + fixed(2, moment) + field(4, self.address) + field(5, self.name)

    def Start(self, request, context):
        with self.started:
            self.starts[context.peer()] = parse(request)[2]
            self.started.notify_all()
        return b""

    def Stop(self, request, context):
        self.stopped.set()
        return b""

    def Record(self, request, context):
        self.request = parse(request)
        peer = context.peer()

        def start(context):
            with self.started:
                self.started.wait_for(lambda: peer in self.starts, PATIENCE)
            time.sleep(max(0, self.starts[peer] - self.clock_shift - now()) / 1e9)
            return fixed(2, self.starts[peer])

        def end(context):
            self.stopped.wait(self.request.get(2, PATIENCE * 1e9) / 1e9)
            return fixed(3, now() + self.clock_shift)

        size = len(self.capture)
        pieces = [field(5, self.capture[: size * 3 // 4]), field(5, self.capture[size * 3 // 4 :])]
        for event in self.fault([field(1, 1), start, end, field(4, size), *pieces]):
            yield event(context) if callable(event) else event


def hang(context):
    ended = threading.Event()
    if context.add_callback(ended.set):
        ended.wait(PATIENCE)
    return b""


def abort(text):
    return lambda context: context.abort(grpc.StatusCode.FAILED_PRECONDITION, text)


class Profiler(Server):
    """`reply` is given the wall-clock time at which the profile began."""

    service = "tensorflow.ProfilerService"

    def Profile(self, request, context):
        self.request, began = parse(request), time.time_ns()
        assert self.stopped.wait(PATIENCE)
        return self.reply(began)

    def Terminate(self, request, context):
        self.terminated = parse(request)[1]
        self.stopped.set()
        return b""
