"""Telling a user which line of their reference can't be evaluated."""

import sysconfig
import traceback
from pathlib import Path

import torch

import ops
from ops.errors import ReferenceFaultError

_NOT_THE_USERS = (*(f"{Path(each.__file__ or '').parent}/" for each in (torch, ops)), sysconfig.get_path("stdlib"))


def refusal(problem: str) -> ReferenceFaultError:
    lines = (line for frame, line in traceback.walk_stack(None) if not _is_library(frame.f_code.co_filename))
    return ReferenceFaultError(problem, next(lines, None))


def _is_library(file: str) -> bool:
    return file.startswith(_NOT_THE_USERS)


def random_op(name: str) -> ReferenceFaultError:
    return refusal(
        f"{name} is random, so there is no one right result; pass the random numbers in as an input, "
        "or turn dropout off with p=0 or eval()"
    )


def unknown_op(name: str, cause: object) -> ReferenceFaultError:
    reason = str(cause).strip().partition("\n")[0][:200]
    return refusal(f"{name} can't be evaluated in float64 on the processor ({reason}); write that step with other ops")
