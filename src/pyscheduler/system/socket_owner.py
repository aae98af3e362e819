"""Find the user at the other end of a local TCP connection, through Linux's sock_diag(7)."""

import socket
import struct
import sys

type Address = tuple[str, int]

_NETLINK_SOCK_DIAG, _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST = 4, 20, 1
_ALL_STATES, _NO_COOKIE = 0xFFFFFFFF, b"\xff" * 8
_HEADER = struct.Struct("=IHHII")  # nlmsghdr
_REQUEST = struct.Struct("=BBxxI36s4x8s")  # inet_diag_req_v2
_REPLY = struct.Struct("=4x4s56xII")  # the ports, uid and inode of inet_diag_msg


def find_socket_owner(local_address: Address, remote_address: Address) -> int | None:
    """Return the uid that owns the socket with these addresses, or None if that is unknown."""
    if sys.platform != "linux":
        return None
    family = socket.AF_INET6 if ":" in local_address[0] else socket.AF_INET
    ports = struct.pack("!HH", local_address[1], remote_address[1])
    try:
        hosts = (socket.inet_pton(family, host) for host, _ in (local_address, remote_address))
        socket_id = ports + struct.pack("16s16s", *hosts)
        request = _REQUEST.pack(family, socket.IPPROTO_TCP, _ALL_STATES, socket_id, _NO_COOKIE)
        size = _HEADER.size + len(request)
        with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, _NETLINK_SOCK_DIAG) as netlink:
            netlink.send(_HEADER.pack(size, _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST, 0, 0) + request)
            reply = netlink.recv(8192, socket.MSG_DONTWAIT)
    except OSError:
        return None
    if _HEADER.unpack_from(reply)[1] != _SOCK_DIAG_BY_FAMILY:
        return None
    found_ports, uid, inode = _REPLY.unpack_from(reply, _HEADER.size)
    # The lookup falls back to a listening socket, and a closed socket has inode 0 and uid 0.
    return uid if found_ports == ports and inode else None
