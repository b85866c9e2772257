"""Keeping a process from all files but a few, with Landlock."""

import os
import stat
import struct
from functools import cache

from app.sandbox.confine import SYSTEM_PATHS, Policy, syscall

FIRST_ABI_THAT_MOVES_FILES = 2

# The numbers below are from the kernel's header linux/landlock.h.
_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_ASK_VERSION = _PATH_BENEATH = 1
_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_DIR, _TRUNCATE, _IOCTL_DEV = 1, 2, 4, 8, 1 << 14, 1 << 15
_READING = _EXECUTE | _READ_FILE | _READ_DIR
_FILE_RIGHTS = _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE | _IOCTL_DEV
_RIGHTS_BY_ABI = {1: 13, 2: 14, 3: 15, 4: 15}
_ALL_RIGHTS = 16


def abi(newest: int | None) -> int:
    """The version to use. Raises `OSError` where there is no Landlock."""
    found = syscall("Landlock", _CREATE_RULESET, None, 0, _ASK_VERSION)
    return min(found, newest or found)


def enforce(policy: Policy, ruleset: int = 0) -> None:
    """`ruleset` is the policy's `file_rules`, if they were made before the fork."""
    ruleset = ruleset or file_rules(policy)
    syscall("Landlock", _RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)


@cache
def _hold(path: str) -> None:
    """A rule holds an inode. Unless it is open, a file in /proc gets a new one when its name leaves the cache."""
    os.open(path, os.O_PATH)


def file_rules(policy: Policy) -> int:
    """The descriptor of a ruleset."""
    handled = (1 << _RIGHTS_BY_ABI.get(policy.landlock_abi, _ALL_RIGHTS)) - 1
    ruleset = syscall("Landlock", _CREATE_RULESET, struct.pack("Q", handled), 8, 0)
    for paths, rights in (((*SYSTEM_PATHS, *policy.readable), _READING), (("/dev/null", *policy.writable), handled)):
        for path in paths:
            try:
                target = os.open(path, os.O_PATH)
            except FileNotFoundError:
                continue
            if path.startswith("/proc/"):
                _hold(path)
            granted = rights if stat.S_ISDIR(os.fstat(target).st_mode) else rights & _FILE_RIGHTS
            syscall("Landlock", _ADD_RULE, ruleset, _PATH_BENEATH, struct.pack("=Qi", granted, target), 0)
            os.close(target)
    return ruleset
