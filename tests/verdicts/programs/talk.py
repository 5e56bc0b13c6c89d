"""Like talk.c. Its options are asyncio, and timeout, with which Python polls before each call."""

import asyncio
import socket
import sys
import time

PIECE = 256 << 10
role, host, port, *words = sys.argv[1:]
actions = [(name, int(n)) for name, _, n in (word.partition("=") for word in words) if n]


def work(microseconds):
    end = time.thread_time() + microseconds / 1e6
    while time.thread_time() < end:
        sum(range(1000))


def talk(peer):
    while True:
        for name, amount in actions:
            if name == "send":
                peer.sendall(bytes(amount))
            elif name == "recv":
                while amount:
                    amount -= len(peer.recv(min(amount, PIECE)) or sys.exit())
            elif name == "work":
                work(amount)
            else:
                time.sleep(amount / 1e6)


async def talk_in_a_loop(peer):
    reader, writer = await asyncio.open_connection(sock=peer)
    while True:
        for name, amount in actions:
            if name == "send":
                writer.write(bytes(amount))
                await writer.drain()
            elif name == "recv":
                await reader.readexactly(amount)
            elif name == "work":
                work(amount)
            else:
                await asyncio.sleep(amount / 1e6)


def main():
    listener = socket.create_server((host, int(port))) if role == "listen" else None
    print("ready", flush=True)
    peer = listener.accept()[0] if listener else socket.create_connection((host, int(port)))
    peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    if "timeout" in words:
        peer.settimeout(30)
    if "asyncio" in words:
        asyncio.run(talk_in_a_loop(peer))
    else:
        talk(peer)


main()
