"""The `kverify` command."""

import sys
from importlib.machinery import PathFinder
from importlib.util import module_from_spec
from pathlib import Path


def main() -> int:
    # The caller's project may be on the import path, for a plug-in's sake, with an `app` or an `ops` of its own.
    for name in ("ops", "app"):
        spec = PathFinder.find_spec(name, [str(Path(__file__).parents[1])])
        assert spec is not None and spec.loader is not None
        sys.modules[name] = module_from_spec(spec)
        spec.loader.exec_module(sys.modules[name])
    # httpx has a command of its own, and loading that with rich and pygments takes as long as a small job.
    sys.modules["httpx._main"] = None  # type: ignore[assignment]
    from app import cli

    return cli.main()


if __name__ == "__main__":
    sys.exit(main())
