"""What a check is given, and what it gives."""

import fcntl
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from sendy_deploy.machine.folder import Folder


class Finding(NamedTuple):
    detail: str
    cure: str = ""  # none if all is well


@dataclass
class Patient:
    folder: Folder
    settings: dict[str, str]

    @cached_property
    def is_running(self) -> bool:
        try:
            with (self.folder.path / "run/lock").open() as lock:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except OSError as error:
            return isinstance(error, BlockingIOError)
        return False

    def cure_for_server(self, part: str, setting: str) -> str:
        if setting in self.folder.written():
            return f"Check {setting}, and that the server lets this machine in."
        return f"See {self.folder.path}/log/{part}.log." if self.is_running else "Start Sendy, which runs it."
