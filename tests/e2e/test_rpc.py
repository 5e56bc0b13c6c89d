"""The gRPC server's transport, called by grpcio and by frames written here."""

import select
import socket
import ssl
import struct
import subprocess
from pathlib import Path

import builds
import grpc
import pytest
from certificates import Authority
from harness import BUILD, PATIENCE, PROGRAMS, ROOT
from skipped_time import SkippedTime
from stand_in_servers import field

Code = grpc.StatusCode
DATA, HEADERS, SETTINGS, PING = 0, 1, 4, 6
END_STREAM, ACK, END_HEADERS = 1, 1, 4


def program():
    sources = sorted([*ROOT.glob("user/rpc/*.c"), *ROOT.glob("user/base/*.c")])
    inputs = [BUILD / source.relative_to(ROOT).with_suffix(".o") for source in sources]
    inputs += [BUILD / "messages/profiler.pb-c.o", PROGRAMS / "rpc_server.c"]
    command = ["gcc", "-O2", f"-I{ROOT}/user", f"-I{BUILD}/messages", *inputs]
    libraries = "-lnghttp2 -lprotobuf-c -lssl -lcrypto -lxxhash -lm".split()
    return builds.cached([*command, *libraries], inputs, "rpc_server")


@pytest.fixture
def serve(start):
    def start_server(*identity, prefix=()):
        server = start(*prefix, program(), *identity)
        server.port = int(server.read())
        server.address = f"127.0.0.1:{server.port}"
        return server

    return start_server


@pytest.fixture
def server(serve):
    server = serve()
    options = [("grpc.max_receive_message_length", -1), ("grpc.enable_http_proxy", 0)]
    with grpc.insecure_channel(server.address, options) as server.channel:
        yield server


def call(channel, method, request=b"", **options):
    return channel.unary_unary(f"/test/{method}")(request, timeout=PATIENCE, **options)


def refusal(*arguments, **options):
    with pytest.raises(grpc.RpcError) as caught:
        call(*arguments, **options)
    return caught.value


def frame(kind, flags, stream, body=b""):
    return len(body).to_bytes(3, "big") + struct.pack(">BBI", kind, flags, stream) + body


def by_hand(server, method, message=b"", flags=END_STREAM, **headers):
    """A caller that then does nothing. Returns its socket."""
    fields = {":method": "POST", ":scheme": "http", ":path": f"/test/{method}", ":authority": "x"}
    fields["content-type"] = "application/grpc"
    fields |= {name.replace("_", "-"): value for name, value in headers.items()}
    block = "".join(f"\0{len(k):c}{k}{len(v):c}{v}" for k, v in fields.items()).encode()
    peer = socket.create_connection(("127.0.0.1", server.port), PATIENCE)
    peer.sendall(
        b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
        + frame(SETTINGS, 0, 0)
        + frame(HEADERS, END_HEADERS, 1, block)
        + frame(DATA, flags, 1, struct.pack(">BI", 0, len(message)) + message)
    )
    return peer


def test_replies_streams_and_statuses(server):
    large = field(1, b"x" * 60000)
    assert call(server.channel, "Echo", large) == large
    stream = server.channel.unary_stream("/test/Count")(field(1, "300"), timeout=PATIENCE)
    assert list(stream) == [b""] * 300
    failure = refusal(server.channel, "Fail", field(1, " 100% naïve\r\nx: y "))
    assert (failure.code(), failure.details()) == (Code.NOT_FOUND, " 100% naïve\r\nx: y ")


def test_bad_requests_get_the_specified_status_and_spoil_nothing(server):
    channel = server.channel
    assert refusal(channel, "Other").code() == Code.UNIMPLEMENTED
    assert refusal(channel, "Echo", b"\x0a\x7f").code() == Code.INTERNAL
    assert refusal(channel, "Echo", field(1, b"x" * 2**20)).code() == Code.RESOURCE_EXHAUSTED
    zipped = refusal(channel, "Echo", field(1, b"x" * 999), compression=grpc.Compression.Gzip)
    assert zipped.code() == Code.UNIMPLEMENTED
    padding = [("padding", "x" * 20000)]
    assert refusal(channel, "Echo", metadata=padding).code() == Code.RESOURCE_EXHAUSTED
    with pytest.raises(grpc.RpcError, match="one request"):
        channel.stream_unary("/test/Echo")(iter([b"", b""]), timeout=PATIENCE)
    assert call(channel, "Echo", field(1, "well")) == field(1, "well")


def test_a_call_is_answered_later_while_others_go_on(server):
    future = server.channel.unary_unary("/test/Hold").future(b"", timeout=PATIENCE)
    assert server.read() == "held"
    assert call(server.channel, "Echo") == b"" and not future.done()
    server.tell("answer")
    assert future.result() == b""


def test_the_handler_hears_of_a_caller_that_goes(server):
    future = server.channel.unary_unary("/test/Hold").future(b"")
    assert server.read() == "held"
    future.cancel()
    assert server.read() == "gone: it cancelled the call"
    with by_hand(server, "Hold"):
        assert server.read() == "held"
    assert server.read() == "gone: it closed the connection"
    with by_hand(server, "Hold", grpc_timeout="500m"):
        assert [server.read(), server.read()] == ["held", "gone: its deadline passed"]


def test_a_file_is_sent_without_being_held_in_memory(server, tmp_path):
    path = tmp_path / "large"
    with path.open("wb") as file:
        for offset in range(0, 64 << 20, 999_983):
            file.seek(offset)
            file.write(b"mark %d" % offset)
    assert call(server.channel, "File", field(1, str(path))) == b"head" + path.read_bytes()[1:]
    status = Path(f"/proc/{server.pid}/status").read_text()
    assert int(status.split("VmHWM:")[1].split()[0]) < 16 << 10
    call(server.channel, "Echo")
    assert path not in [fd.resolve() for fd in Path(f"/proc/{server.pid}/fd").iterdir()]


def test_idle_connections_do_not_keep_a_caller_out_or_end_a_call(server):
    with by_hand(server, "Hold") as held:
        assert server.read() == "held"
        idle = [socket.create_connection(held.getpeername(), PATIENCE) for _ in range(70)]
        assert call(server.channel, "Echo") == b""
        assert {server.read() for _ in range(8)} == {"refused: a newer connection took its place"}
    assert server.read() == "gone: it closed the connection"
    for each in idle:
        each.close()


def secure(server, trusted, identity=None):
    pair = (identity.key.read_bytes(), identity.cert.read_bytes()) if identity else ()
    credentials = grpc.ssl_channel_credentials(trusted.path.read_bytes(), *pair)
    return grpc.secure_channel(server.address, credentials, [("grpc.enable_http_proxy", 0)])


def test_tls_admits_only_callers_that_the_authority_signed(serve, tmp_path):
    ours, theirs = Authority(tmp_path), Authority(tmp_path, "stranger")
    identity = ours.issue("server", "127.0.0.1")
    with secure(serve(*identity), ours, ours.issue("caller")) as channel:
        assert call(channel, "Echo", field(1, b"x" * 60000)) == field(1, b"x" * 60000)
    for connect, cause in [
        (lambda server: secure(server, ours), "did not return a certificate"),
        (lambda server: secure(server, ours, theirs.issue("caller")), "not trusted"),
        (lambda server: secure(server, ours, ours.issue("old", days=-1)), "expired"),
        (lambda server: grpc.insecure_channel(server.address), "does not speak TLS"),
    ]:
        server = serve(*identity)
        with connect(server) as channel:
            assert refusal(channel, "Hold").code() == Code.UNAVAILABLE
        assert cause in server.read()


def test_other_protocols_are_named(serve):
    server = serve()
    with socket.create_connection(("127.0.0.1", server.port), PATIENCE) as peer:
        peer.sendall(b"GET / HTTP/1.1\r\nHost: here\r\n\r\n")
        assert server.read() == "refused: it does not speak gRPC"
    with socket.create_connection(("127.0.0.1", server.port), PATIENCE) as peer:
        with pytest.raises(OSError):
            ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).wrap_socket(peer, server_hostname="x")
        assert server.read() == "refused: it speaks TLS, and this side does not"


def test_unusable_tls_files_are_explained(tmp_path):
    authority = Authority(tmp_path)
    cert, key, ca = authority.issue("one")
    for files, words in [
        ((tmp_path / "none", key, ca), "cannot read --tls-cert"),
        ((cert, authority.issue("two").key, ca), "the private key of --tls-cert"),
        ((cert, key, key), "cannot use --tls-ca"),
    ]:
        result = subprocess.run([program(), *files], capture_output=True, text=True, input="")
        assert result.returncode == 1 and words in result.stderr


def has_input(file):
    return bool(select.select([file], [], [], 0)[0])


def frames_of(peer):
    """The kind and the flags of each."""
    with peer.makefile("rb") as stream:
        while head := stream.read(9):
            stream.read(int.from_bytes(head[:3], "big"))
            yield head[3], head[4]


def test_mute_and_silent_callers_are_dropped(serve, tmp_path):
    clock = SkippedTime(tmp_path)
    server = serve(prefix=clock.prefix)

    def later():
        clock.skip_until(lambda: has_input(server.process.stdout))
        return server.read()

    with socket.create_connection(("127.0.0.1", server.port)):
        assert later() == "refused: its handshake took too long"
    with by_hand(server, "Hold", flags=0) as peer:
        assert (SETTINGS, ACK) in frames_of(peer)
        assert later() == "refused: its request took too long"
    with by_hand(server, "Hold"):
        assert [server.read(), later()] == ["held", "gone: it was silent for 20 s"]


def test_a_caller_that_answers_pings_may_wait_but_must_take_its_reply(serve, tmp_path):
    clock = SkippedTime(tmp_path)
    server = serve(prefix=clock.prefix)

    def seconds_kept(peer):
        """Up to a minute, for one that is never silent."""
        frames = frames_of(peer)
        for seconds in range(0, 60, 6):
            peer.sendall(frame(PING, 0, 0, bytes(8)))
            if (PING, ACK) not in frames:
                return seconds
            clock.skip(6)
            if (PING, 0) not in frames:
                return seconds + 6
        return 60

    with by_hand(server, "Hold") as peer:
        assert server.read() == "held" and seconds_kept(peer) == 60
    (tmp_path / "large").write_bytes(bytes(1 << 20))
    with by_hand(server, "File", field(1, str(tmp_path / "large"))) as peer:
        assert 18 <= seconds_kept(peer) <= 36


def test_a_caller_that_never_reads_cannot_fill_the_memory(server):
    block = b"\x82\x84\x86\x01\x01x"  # GET http://x/
    with by_hand(server, "Hold") as peer, pytest.raises(ConnectionError):
        assert server.read() == "held"
        for first in range(3, 3_000_000, 2000):
            streams = range(first, first + 2000, 2)
            peer.sendall(b"".join(frame(HEADERS, END_HEADERS, n, block) for n in streams))
    assert server.read() == "gone: it keeps asking, and takes no answers"
