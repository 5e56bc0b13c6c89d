"""One end of a connection: exchange.py ADDRESS PORT listen|connect echo|stream|lumps."""

import socket
import sys
import time

address, port, role, manner = sys.argv[1:]
if role == "listen":
    listener = socket.create_server((address, int(port)))
    print("ready", flush=True)
    peer, _ = listener.accept()
    while data := peer.recv(1 << 20):
        if manner == "echo":
            peer.sendall(data)
else:
    peer = socket.create_connection((address, int(port)))
    print("ready", flush=True)
    while True:
        peer.sendall(bytes(100 if manner == "echo" else 1 << 16))
        if manner == "echo":
            peer.recv(100)
        time.sleep(0.03 if manner == "lumps" else 0.002)
