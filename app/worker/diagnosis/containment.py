"""Keeping the diagnosis's own faults from the verdict."""

import contextlib
import logging
from collections.abc import Iterator

from ops.errors import ReferenceFaultError

logger = logging.getLogger(__name__)


@contextlib.contextmanager
def optional(part: str) -> Iterator[None]:
    """The kernel has failed already, so whatever goes wrong in here only costs some detail."""
    try:
        yield
    except ReferenceFaultError:
        pass  # a user's reference need not take other inputs, nor have a bound
    except Exception:
        logger.exception("the diagnosis went without %s", part)
