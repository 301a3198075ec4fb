#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""Bad peers for the host service of the simulator on a loopback port.

relay PORT FAULT  prints a port, and spoils one connection through it
misuse PORT       sends frames that must each end their connection
"""

import contextlib
import socket
import struct
import sys
import threading

HELLO = struct.pack("<8sHHIQ16sQII", b"tnr_vgpu", 4, 4, 0, 0, b"", 0, 1, 0)
OPEN, WELCOME, FAREWELL = 0x100, 0x200, 0x201
ECHO, GET, REQUEST, DATA = 0x300, 0x302, 0x303, 0x402
ABSENT_FILE = 4
PATIENCE = 30


def pack(kind, body):
    return struct.pack("<II", len(body), kind) + body + bytes(-len(body) % 8)


def frames(connection):
    with connection.makefile("rb") as stream:
        while header := stream.read(8):
            size, kind = struct.unpack("<II", header)
            yield kind, stream.read(size + -size % 8)[:size]


def connect(port):
    return socket.create_connection(("127.0.0.1", int(port)), PATIENCE)


def copy(source, destination):
    with contextlib.suppress(OSError):
        while data := source.recv(4096):
            destination.sendall(data)


def spoil(fault, kind, body):
    if (fault, kind) == ("version", WELCOME):
        return pack(kind, body[:68] + b"..." + body[71:])
    if (fault, kind) == ("damage", DATA):
        return pack(kind, bytes([body[0] ^ 1]) + body[1:])
    return pack(kind, body) * (2 if (fault, kind) == ("repeat", DATA) else 1)


def relay(port, fault):
    listener = socket.create_server(("127.0.0.1", 0))
    listener.settimeout(PATIENCE)
    print(listener.getsockname()[1], flush=True)
    client, server = listener.accept()[0], connect(port)
    threading.Thread(target=copy, args=(client, server), daemon=True).start()
    with contextlib.suppress(OSError):
        for kind, body in frames(server):
            client.sendall(spoil(fault, kind, body))
            if (fault, kind) == ("cut", DATA):
                break


def misuse(port):
    for request in (
        pack(GET, struct.pack("<II", 0xFFFFFFFF, 0)),
        pack(GET, struct.pack("<II", ABSENT_FILE, 0)),
        pack(GET, struct.pack("<II", 0, 0)) * 2,
        pack(GET, b""),
        pack(ECHO, struct.pack("<II", (1 << 20) + 1, 0)),
        pack(REQUEST, bytes(40)),
        pack(OPEN, bytes(40)),
    ):
        with connect(port) as server:
            server.sendall(HELLO)
            answers = frames(server)
            assert next(answers)[0] == WELCOME
            server.sendall(request)
            assert any(kind == FAREWELL for kind, _ in answers), request


{"relay": relay, "misuse": misuse}[sys.argv[1]](*sys.argv[2:])
