"""Test doubles that block, fail or crash inside a worker process."""

import os
import time
from dataclasses import dataclass
from pathlib import Path

from honest_tuning.model_selection.split_specs import Holdout

START_LOG_NAME = "starts.log"
UNBLOCK_FILE_NAME = "unblock"


@dataclass(frozen=True)
class ScriptedHoldout(Holdout):
    """Appends its seed and process ID to a log in `directory`, then performs `action`."""

    directory: str = ""
    action: str = ""

    def make_partition(self, dataset, scheme):
        log_path = Path(self.directory, START_LOG_NAME)
        is_first_call = not log_path.exists()
        with log_path.open("a") as file:
            file.write(f"{self.seed} {os.getpid()}\n")
        if self.action == "raise once" and is_first_call:
            raise ZeroDivisionError
        if self.action == "crash once" and is_first_call:
            os._exit(1)
        while self.action == "block" and not Path(self.directory, UNBLOCK_FILE_NAME).exists():
            time.sleep(0.02)
        return super().make_partition(dataset, scheme)


# Replacements for `read_table`


def exceed_memory_limit(*_args, **_kwargs):
    buffers = []
    while len(buffers) < 20:
        buffers.append(bytearray(b"x") * 50 * 2**20)
        time.sleep(0.05)


def exceed_timeout(*_args, **_kwargs):
    time.sleep(600)


def crash_process(*_args, **_kwargs):
    os._exit(139)
