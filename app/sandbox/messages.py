"""Messages between a worker, its fork servers and their children: plain values, with descriptors beside them."""

import marshal
import socket
import struct
from collections.abc import Sequence
from typing import Any

MESSAGE_BYTES = 1 << 16

_ROOM_FOR_DESCRIPTORS = socket.CMSG_SPACE(3 * struct.calcsize("i"))


def send(channel: socket.SocketType, message: Any, descriptors: Sequence[int] = ()) -> None:
    if descriptors:
        beside = (socket.SOL_SOCKET, socket.SCM_RIGHTS, struct.pack(f"{len(descriptors)}i", *descriptors))
        channel.sendmsg([marshal.dumps(message)], [beside])
    else:
        channel.send(marshal.dumps(message))


def receive(channel: socket.SocketType) -> tuple[Any, list[int]]:
    """Never from a child, whose bytes are untrusted. Raises `EOFError` once the other side has gone."""
    message, beside, _, _ = channel.recvmsg(MESSAGE_BYTES, _ROOM_FOR_DESCRIPTORS)
    return marshal.loads(message), memoryview(beside[0][2]).cast("i").tolist() if beside else []
