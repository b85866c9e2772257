"""Makes each `@triton.autotune` take the config that is being verified, in place of its fastest."""

import math
from collections.abc import Callable, MutableMapping
from typing import Any

from triton.runtime.autotuner import Autotuner


class Configs:
    def __init__(self, *counts: MutableMapping[Any, int]) -> None:
        """Tuning adds nothing to `counts`."""
        self._counts = counts
        self.verified: dict[str, list[str]] = {}
        """By kernel, the config that the latest call began to use."""
        self.most = 1
        """How many the kernel with the most has."""
        self._number: int | None = 0
        self._tuners: set[Any] = set()
        pruned, self._bench = Autotuner.prune_configs, Autotuner._bench
        # Before 3.9, Triton times even a single config, and that is the one which has just been tried.
        Autotuner._bench = lambda *args, **kwargs: self._bench(*args, **kwargs) if self._number is None else [0.0]
        Autotuner.prune_configs = lambda tuner, kwargs: self._choice(tuner, pruned(tuner, kwargs), kwargs)

    def take(self, number: int | None) -> None:
        """None leaves the choice to Triton."""
        if number != self._number:
            for tuner in self._tuners:
                tuner.cache.clear()
        self._number, self.verified = number, {}

    def _choice(self, tuner: Any, configs: list[Any], kwargs: dict[str, Any]) -> list[Any]:
        """The kernel runs once more than it is called, with its hooks, as it does when it is really tuned."""
        self._tuners.add(tuner)
        if self._number is None or len(configs) == 1:
            return configs
        self.most, first = max(self.most, len(configs)), self._number % len(configs)
        tuner.do_bench, counted = _once, [dict(each) for each in self._counts]
        try:
            for config in configs[first:] + configs[:first]:
                self.verified[tuner.base_fn.__name__] = [_described(config)]
                # Triton gives an infinite time to a config that this GPU can't run, and so never picks it.
                if math.isfinite(self._bench(tuner, *tuner.nargs.values(), config=config, **kwargs)[0]):
                    tuner.pre_hook({**tuner.nargs, **kwargs, **config.all_kwargs()}, reset_only=True)
                    return [config]
        finally:
            del tuner.do_bench
            for counts, before in zip(self._counts, counted, strict=True):
                counts.clear()
                counts.update(before)
        return configs[:1]  # its launch says why none can run


def _once(kernel_call: Callable[[], None], **_: object) -> list[float]:
    kernel_call()
    return [0.0]


def _described(config: Any) -> str:
    settings = {**config.kwargs, "num_warps": config.num_warps, "num_stages": config.num_stages}
    return ", ".join(f"{name}={value}" for name, value in settings.items())
