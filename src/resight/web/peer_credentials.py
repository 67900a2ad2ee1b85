"""The user at the other end of a loopback TCP connection, from Linux's sock_diag(7) interface.

One lookup is a hash table access, where reading /proc/net/tcp would list every socket.
"""

import ipaddress
import os
import socket
import struct
import sys
from pathlib import Path

type SocketAddress = tuple[str, int]

_NETLINK_SOCK_DIAG = 4
_SOCK_DIAG_BY_FAMILY = 20
_NLM_F_REQUEST = 1
_ALL_STATES = 0xFFFFFFFF
_ANY_COOKIE = b"\xff" * 8
_OVERFLOW_UID = 65534  # what a user namespace reports for every user that it does not map

# nlmsghdr (length, type, flags), then inet_diag_req_v2 (family, protocol, states, socket id).
_REQUEST = struct.Struct("=IHH8x BB2xI 4s16s16s4x8s")
# nlmsghdr (type), then inet_diag_msg (ports, uid, inode). An error response is shorter.
_RESPONSE = struct.Struct("=4xH10x 4x 4s44x 12xII")


def get_peer_uid(client: SocketAddress, server: SocketAddress) -> int | None:
    """Return the uid that owns the socket connected from `client` to `server`; None if unknown."""
    if sys.platform != "linux":
        return None
    client_ip, server_ip = (ipaddress.ip_address(host) for host, _ in (client, server))
    ports = struct.pack("!HH", client[1], server[1])
    request = _REQUEST.pack(
        *(_REQUEST.size, _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST),
        socket.AF_INET if client_ip.version == 4 else socket.AF_INET6,
        *(socket.IPPROTO_TCP, _ALL_STATES),
        *(ports, client_ip.packed, server_ip.packed, _ANY_COOKIE),
    )
    try:
        with socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, _NETLINK_SOCK_DIAG) as netlink:
            netlink.send(request)
            response = netlink.recv(4096, socket.MSG_DONTWAIT)  # the kernel replies within `send`
        message_type, found_ports, uid, inode = _RESPONSE.unpack_from(response)
        # Without such a connection, the kernel returns any listener on the client's port. A socket
        # that its process has closed has no inode, and reports uid 0.
        if message_type != _SOCK_DIAG_BY_FAMILY or found_ports != ports or not inode:
            return None
        return None if uid == _OVERFLOW_UID and _has_unmapped_users() else uid
    except OSError, struct.error:
        return None


def is_own_connection(client: SocketAddress, server: SocketAddress) -> bool:
    """Whether the system confirms that `client` belongs to the user of this process."""
    uid = get_peer_uid(client, server)
    return uid is not None and uid == os.geteuid()


def can_identify_peers() -> bool:
    """Whether the system will attribute the connections of this user's browser to this user."""
    if sys.platform != "linux" or "microsoft" in os.uname().release.lower():
        return False  # under WSL the browser runs in Windows, and connects through a relay
    try:
        with (
            socket.create_server(("127.0.0.1", 0)) as listener,
            socket.create_connection(listener.getsockname()) as client,
        ):
            return is_own_connection(client.getsockname(), listener.getsockname())
    except OSError:
        return False


def _has_unmapped_users() -> bool:
    return Path("/proc/self/uid_map").read_text().split() != ["0", "0", str(2**32 - 1)]
