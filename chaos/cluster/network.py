"""A private network. The run itself is the switch, and holds the clients, the provider and the load balancer."""

import ctypes
import os
import subprocess

SWITCH = 254
_CLONE_NEWNET = 0x40000000
_NOBODYS_MAC = "02:00:00:00:00:00"


def address(number):
    return f"10.77.0.{number}"


def mac(number):
    return f"02:00:00:00:00:{number:02x}"


def ip(*commands, inside=None):
    """`inside` is the id of a process in a host's network."""
    entering = ["nsenter", f"--net=/proc/{inside}/ns/net"] if inside else []
    subprocess.run([*entering, "ip", "-batch", "-"], input="\n".join(commands), text=True, check=True)


def neighbour(number, device, *, reachable=True):
    """Fixed entries make a loss silent. With ARP, the sender would soon be told that the host is unreachable."""
    return f"neighbour replace {address(number)} lladdr {mac(number) if reachable else _NOBODYS_MAC} dev {device}"


def become_the_switch(hosts):
    """Leaves the machine's network for good, so nothing that follows can reach or change it."""
    libc = ctypes.CDLL(None, use_errno=True)
    if libc.unshare(_CLONE_NEWNET):
        raise OSError(ctypes.get_errno(), f"No network namespace: {os.strerror(ctypes.get_errno())}")
    ip(
        "link set lo up",
        f"link add switch address {mac(SWITCH)} type bridge",
        f"address add {address(SWITCH)}/24 dev switch",
        "link set switch up",
        *(neighbour(number, "switch") for number in hosts),
    )
