#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""Peers that our own programs cannot play, all on the loopback address.

Usage: peer.py COMMAND ARGUMENT...; each function in COMMANDS says what it does.
A server prints its port first, and runs until it is killed.
"""

import contextlib
import hmac
import os
import socket
import struct
import subprocess
import sys
import threading

MAGIC = b"tnr_vgpu"
KEYED = 1
WELCOME, FAREWELL, CHALLENGE, START_TLS, DENIED = 0x200, 0x201, 0x300, 0x301, 0x302
OPEN, REPLY, NOTED, RESUMED = 0x100, 0x202, 0x303, 0x380
RESUME, END = 0x100, 0x102
NAMES = {
    WELCOME: "welcome",
    FAREWELL: "farewell",
    START_TLS: "tls",
    DENIED: "denied",
    NOTED: "noted",
    RESUMED: "resumed",
}


def connect(port):
    return socket.create_connection(("127.0.0.1", int(port)), timeout=30)


def accept_all():
    server = socket.create_server(("127.0.0.1", 0))
    print(server.getsockname()[1], flush=True)
    while True:
        yield server.accept()[0]


def hello(version=4, pid=1, flags=KEYED, session=0, service=0):
    return struct.pack(
        "<8sHHIQ16sQII", MAGIC, version, version, pid, session, b"", 0, service, flags
    )


def frame(kind, body=b""):
    return struct.pack("<II", len(body), kind) + body + bytes(-len(body) % 8)


def read_frame(stream):
    size, kind = struct.unpack("<II", stream.read(8))
    return kind, stream.read(size + -size % 8)[:size]


def read_to_end(peer):
    with contextlib.suppress(ConnectionError):
        while peer.recv(4096):
            pass


def prove(port, key_file, flaw="none"):
    """Proves a key as the protocol's header says, and prints gpud's answer.

    It then sends garbage in place of TLS. With the flaw "hello" the proof is
    for another hello, and with "replay" for an earlier connection.
    """
    with open(key_file) as file:
        key = bytes.fromhex(file.read())
    challenges = []
    for _ in range(2 if flaw == "replay" else 1):
        peer = connect(port)
        stream = peer.makefile("rb")
        peer.sendall(hello(pid=2 if flaw == "hello" else 1))
        kind, challenge = read_frame(stream)
        assert kind == CHALLENGE
        challenges.append(challenge)

    nonce = os.urandom(32)
    signed = b"tnr_vgpu proof\0" + hello() + challenges[0] + nonce
    peer.sendall(nonce + hmac.digest(key, signed, "sha256"))
    print(NAMES[read_frame(stream)[0]])
    with contextlib.suppress(ConnectionError):
        peer.sendall(b"this is not a TLS record")
    read_to_end(peer)


def visit(port, greeting, secret, recorded=None):
    """Returns the connection, gpud's answer, and the proofs that were sent."""
    peer = connect(port)
    stream = peer.makefile("rb")
    peer.sendall(greeting)
    nonce = os.urandom(32)
    signed = b"tnr_vgpu proof\0" + greeting + read_frame(stream)[1] + nonce
    proofs = recorded or nonce + bytes(32) + nonce + hmac.digest(secret, signed, "sha256")
    peer.sendall(proofs)
    return (peer, stream), NAMES[read_frame(stream)[0]], proofs


def is_served(connection, file):
    """Opens the control node, and looks for the reply among those sent again."""
    peer, stream = connection
    with contextlib.suppress(ConnectionError, struct.error):
        peer.sendall(frame(OPEN, struct.pack("<IIII24x", file, file, 255, 0)))
        while read_frame(stream) != (REPLY, struct.pack("<II", file, 0)):
            pass
        return True
    return False


def resume(port):
    """Resumes a session without a key, in right and wrong ways, and prints what happens."""
    peer = connect(port)
    first = peer, peer.makefile("rb")
    peer.sendall(hello(flags=0))
    session, secret = struct.unpack_from("<16xQ32s", read_frame(first[1])[1])
    greeting = hello(flags=0, session=session, service=RESUME)
    ending = hello(version=99, flags=0, session=session, service=END)

    print("wrong secret:", visit(port, greeting, os.urandom(32))[1], is_served(first, 1))
    visit(port, ending, os.urandom(32))
    print("wrong end:", is_served(first, 2))
    second, answer, proofs = visit(port, greeting, secret)
    print("right secret:", answer, is_served(second, 3))
    print("old connection:", is_served(first, 4))
    print("replay:", visit(port, greeting, secret, proofs)[1], is_served(second, 5))
    print("end by any version:", visit(port, ending, secret)[1])
    print("after the end:", visit(port, greeting, secret)[1])


def supervise(path, *command):
    """Runs a daemon again and again as systemd would, with the socket that it stores."""
    server = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
    server.bind(path)
    environment = {**os.environ, "NOTIFY_SOCKET": path}
    daemon = subprocess.Popen(command, env=environment)
    os.dup2(socket.recv_fds(server, 4096, 1)[1][0], 9)
    script = 'export LISTEN_PID=$$ LISTEN_FDS=1; exec "$@" 3<&9 9<&-'
    while True:
        print(daemon.pid, flush=True)
        if daemon.wait() == 0:
            return
        # The test says when.
        with open(path + ".go") as go:
            go.read()
        daemon = subprocess.Popen(["sh", "-c", script, "-", *command], env=environment, pass_fds=[9])


def speak(port, version):
    """Greets in another version of the protocol, and prints gpud's answer."""
    peer = connect(port)
    peer.sendall(hello(version=int(version)))
    kind, text = read_frame(peer.makefile("rb"))
    print(f"{NAMES[kind]}: {text.decode()}")


def storm(port):
    """Makes 600 handshakes that fail, and returns once gpud has closed them all."""
    silent = [connect(port) for _ in range(300)]
    for _ in range(50):
        for message in (
            b"",
            hello()[:20],
            hello(),
            hello(version=99),
            hello() + os.urandom(64),
            b"GET /\x1b[2J\ntnr-gpud: forged line\n" + os.urandom(999),
        ):
            with connect(port) as peer, contextlib.suppress(OSError):
                peer.sendall(message)
                peer.shutdown(socket.SHUT_WR)
                read_to_end(peer)
    for peer in silent:
        read_to_end(peer)


def pump(source, sink, record, flip_at):
    with contextlib.suppress(OSError):
        while data := bytearray(source.recv(65536)):
            if 0 <= flip_at < len(data):
                data[flip_at] ^= 1
            flip_at -= len(data)
            record.write(data)
            sink.sendall(data)
    with contextlib.suppress(OSError):
        sink.shutdown(socket.SHUT_WR)


def relay(port, record_file, flip_up="-1", flip_down="-1"):
    """Records both directions, and may flip a bit at an offset in each, but not in a resume."""
    with open(record_file, "wb", buffering=0) as record:
        for number, client in enumerate(accept_all()):
            if number == 2:
                flip_up = flip_down = "-1"
            server = connect(port)
            for job in (
                (client, server, record, int(flip_up)),
                (server, client, record, int(flip_down)),
            ):
                threading.Thread(target=pump, args=job, daemon=True).start()


def tease(port):
    """Cuts a session's connection, and then each resume right after gpud's answer."""
    for client in accept_all():
        server = connect(port)
        greeting = client.recv(len(hello()), socket.MSG_WAITALL)
        server.sendall(greeting)
        service = struct.unpack_from("<I", greeting, 48)[0]
        left = {0: 8000, RESUME: 56}.get(service, 1 << 30)
        with open(os.devnull, "wb") as record, contextlib.suppress(OSError):
            threading.Thread(target=pump, args=(client, server, record, -1), daemon=True).start()
            while left and (data := server.recv(min(left, 65536))):
                client.sendall(data)
                left -= len(data)
            client.shutdown(socket.SHUT_RDWR)


def impostor(manner):
    """Plays a gpud that does not have the key."""
    answers = {
        "plain": frame(WELCOME, bytes(16)),
        "rude": frame(FAREWELL, b"\x1b[2Jgo away\ntnr-vgpu: forged line"),
        "bluff": frame(CHALLENGE, bytes(32)),
    }
    for client in accept_all():
        stream = client.makefile("rb")
        stream.read(len(hello()))
        client.sendall(answers[manner])
        if manner == "bluff":
            stream.read(64)
            client.sendall(frame(START_TLS))
            client.recv(4096)
            client.sendall(answers["plain"])
        read_to_end(client)


def systemd(path):
    """Prints what a daemon sends to NOTIFY_SOCKET."""
    server = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
    server.bind(path)
    print(path, flush=True)
    while True:
        print(server.recv(4096).decode(), flush=True)


COMMANDS = {
    f.__name__: f for f in (prove, resume, supervise, speak, storm, relay, tease, impostor, systemd)
}

if __name__ == "__main__":
    COMMANDS[sys.argv[1]](*sys.argv[2:])
