"""Makes a test's own connections go silent, as when a firewall forgets them. New connections still work."""

import ctypes
import os
import socket
import struct
from contextlib import suppress
from pathlib import Path

_SO_ATTACH_FILTER, _PIDFD_GETFD = 26, 438
_DROP_ALL = ctypes.create_string_buffer(struct.pack("HBBI", 0x06, 0, 0, 0))  # in BPF, "return 0"
_libc = ctypes.CDLL(None, use_errno=True)


def deafen(connection):
    """The kernel drops every packet for this socket, and tells neither end."""
    connection.setsockopt(socket.SOL_SOCKET, _SO_ATTACH_FILTER, struct.pack("HP", 1, ctypes.addressof(_DROP_ALL)))


def silence(pid, ports):
    """Deafens the connections that a process of the test's has open to these ports. Returns how many."""
    count, process = 0, os.pidfd_open(pid)
    try:
        for file in Path(f"/proc/{pid}/fd").iterdir():
            with suppress(OSError):  # it has closed meanwhile, or is not connected
                if os.readlink(file).startswith("socket:"):
                    count += _deafen_if_to(ports, _libc.syscall(_PIDFD_GETFD, process, int(file.name), 0))
    finally:
        os.close(process)
    return count


def _deafen_if_to(ports, descriptor):
    if descriptor < 0:
        return False
    with socket.socket(fileno=descriptor) as connection:
        if chosen := connection.family != socket.AF_UNIX and connection.getpeername()[1] in ports:
            deafen(connection)
        return chosen
