"""What the two netlink clients share."""

import errno
import socket
import struct

HEADER = struct.Struct("=IHHII")
_SO_RCVBUFFORCE = 33
# Room for about 40,000 messages. The kernel takes the memory only while they wait.
_BUFFER_BYTES = 16 * 2**20
# A storm must not keep the caller from its other work.
MAX_MESSAGES_PER_READ = 20_000


def connect(protocol: int, groups: int = 0) -> socket.socket:
    """Raises PermissionError without CAP_NET_ADMIN."""
    channel = socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, protocol)
    try:
        channel.setsockopt(socket.SOL_SOCKET, _SO_RCVBUFFORCE, _BUFFER_BYTES)
        channel.bind((0, groups))
    except OSError:
        channel.close()
        raise
    channel.setblocking(False)
    return channel


def send(channel: socket.socket, kind: int, flags: int, body: bytes) -> None:
    channel.send(HEADER.pack(HEADER.size + len(body), kind, flags, 0, 0) + body)


def drain(channel: socket.socket, size: int) -> tuple[list[bytes], bool]:
    """The waiting messages, each cut to `size`, and whether the kernel dropped any."""
    messages, lost = [], False
    for _ in range(MAX_MESSAGES_PER_READ):
        try:
            messages.append(channel.recv(size))
        except BlockingIOError:
            break
        except OSError as error:
            if error.errno != errno.ENOBUFS:
                raise
            lost = True
    return messages, lost
