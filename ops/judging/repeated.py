"""What is expected of a trial that repeats its rows."""

import itertools
from collections.abc import Callable

import numpy as np

from ops import Case, Expected
from ops.blocks import Block, Region
from ops.dtypes import Array
from ops.threads import Threads
from ops.trials.repetition import Repetition

Expect = Callable[[Block], dict[str, Expected]]


class RepeatedExpectations:
    """The reference computes the original rows, and each block's expected values are copied from those."""

    def __init__(self, case: Case, repetition: Repetition, expect: Expect, threads: Threads) -> None:
        self._repetition, original = repetition, repetition.original
        self._leading = case.shapes[case.outputs[0]][: repetition.rank]
        self._originals: dict[str, Expected] = {}
        # They lie first in the whole tensors, so the original's blocks are the case's own too.
        for block, found in zip(original.blocks, threads.map(expect, original.blocks), strict=True):
            for name, part in found.items():
                if name not in self._originals:
                    self._originals[name] = Expected(*(np.empty(original.shapes[name], each.dtype) for each in part))
                for whole, values in zip(self._originals[name], part, strict=True):
                    whole[block[name]] = values

    def __call__(self, block: Block) -> dict[str, Expected]:
        return {
            name: Expected(*(self._copied(each, block[name]) for each in original))
            for name, original in self._originals.items()
        }

    def _copied(self, original: Array, region: Region) -> Array:
        rank = self._repetition.rank
        *outer, last = region[:rank]
        places = original.reshape(-1, *original.shape[rank:])[:, *region[rank:]]
        parts = []
        for index in itertools.product(*(range(cut.start, cut.stop) for cut in outer)):
            first = int(np.ravel_multi_index((*index, last.start), self._leading))
            parts += [places[source] for source in self._repetition.sources(first, first + last.stop - last.start)]
        return (np.concatenate(parts) if parts[1:] else parts[0]).reshape([cut.stop - cut.start for cut in region])
