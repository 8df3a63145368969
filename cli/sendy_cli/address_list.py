"""The name under which release 0.1.0 offered the reading of lists."""

from sendy_common.address_lists.entries import AddressList, BadRow, Entry, UnreadableList
from sendy_common.address_lists.reading import read_list

__all__ = ["AddressList", "BadRow", "Entry", "UnreadableList", "read_list"]
