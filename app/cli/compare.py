"""`kverify compare`."""

import json
from argparse import Namespace
from pathlib import Path

from app.cli.common import FAILED, OTHER, PASSED, CommandError, connected
from app.schemas.reading import read_spec
from app.suites import reports
from app.suites.comparison import compare
from app.suites.expansion import Fields


def compare_runs(options: Namespace) -> int:
    comparison = compared(options.base, load_run(options.head, options), options)
    print(json.dumps(comparison, indent=2) if options.json else reports.comparison_table(comparison))
    return FAILED if comparison["regressed"] else OTHER if comparison["no_verdict"] else PASSED


def compared(base: str, head: Fields, options: Namespace) -> Fields:
    if options.server and not Path(base).is_file() and "=" in base:
        with connected(options) as client:
            return client.compare(base, head["id"])
    return compare(load_run(base, options), head)


def load_run(name: str, options: Namespace) -> Fields:
    if Path(name).is_file():
        run = read_spec(Path(name).read_bytes(), name)
        if not {"id", "cases", "counts"} <= run.keys():
            raise CommandError(f"{name} is no report of `kverify run --json`")
        return run
    if not options.server:
        raise CommandError(f"{name} is no file; a run's id or label needs --server")
    with connected(options) as client:
        return client.suite(name)
