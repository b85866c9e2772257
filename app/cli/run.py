"""`kverify run`."""

import contextlib
import fnmatch
import json
import os
import re
import shlex
import signal
import subprocess
import sys
import time
from argparse import Namespace
from pathlib import Path
from typing import NamedTuple, Protocol

from app.cli import ci
from app.cli.common import CommandError, connected, exit_code, require_linux, settings_from
from app.cli.compare import compared
from app.cli.progress import UNFINISHED, Progress
from app.suites import reports
from app.suites.expansion import Fields, SuiteCase, merged
from app.suites.files import SuiteFile, read_suite
from kverify.errors import Error, RequestError
from kverify.report import printable
from ops.errors import SpecError, shown

_LONGEST_POLL_S = 0.5
# Near its end, a run is polled more often. That costs the service more, but only for a short while.
_LONGEST_LAST_POLL_S, _LAST_CASES = 0.1, 200
_LONGEST_SUITE_NAME = 100


class Runner(Protocol):
    def submit_suite(self, suite: Fields) -> Fields: ...
    def suite(self, suite_id: str, since: int = 0) -> Fields: ...
    def result(self, job_id: str) -> Fields: ...
    def cancel_suite(self, suite_id: str) -> None: ...


class Chosen(NamedTuple):
    file: SuiteFile
    case: SuiteCase


def run(options: Namespace) -> int:
    # CI systems cancel a job with SIGTERM, and its cases should not go on holding the workers.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    for path in filter(None, (options.junit, options.json, options.markdown)):
        path.parent.mkdir(parents=True, exist_ok=True)
    files = [read_suite(path) for path in dict.fromkeys(options.suites)]
    chosen = _choose(files, options)
    with _runner(options) as runner:
        suite = _follow(runner, _submit(runner, _body(files, chosen, options), chosen))
        reports.add_details(suite, runner.result)
        address = getattr(runner, "url", None)
    _add_links(suite, chosen, address)
    suite["shares"] = reports.shares(suite)
    print(reports.table(suite))
    _write_reports(suite, _comparison(suite, options), options)
    return exit_code(suite["status"])


def _runner(options: Namespace) -> contextlib.AbstractContextManager[Runner]:
    if options.server:
        return connected(options)
    require_linux()
    from app.cli.local import local_service

    return local_service(settings_from(options))


def _choose(files: list[SuiteFile], options: Namespace) -> list[Chosen]:
    every: dict[tuple[str, str], Chosen] = {}
    for file in files:
        for case in file.cases:
            first = every.setdefault((case.group, case.name), Chosen(file, case))
            if first.case is not case:
                clash = f"{shown(case.name)} is in {first.file.path} too; give each suite a `name` of its own"
                raise file.error(case.origin, clash)
    chosen = [each for each in every.values() if _matches(each.case, options)]
    index, count = options.shard or (1, 1)
    if not (shard := chosen[index - 1 :: count]):
        why = (
            f"shard {index}/{count} gets none of the {len(chosen)}"
            if chosen
            else f"the filters match none of the {len(every)}"
        )
        raise CommandError(f"no case to run: {why} cases")
    return shard


def _matches(case: SuiteCase, options: Namespace) -> bool:
    patterns = [f"*{text.lower().replace('[', '[[]')}*" for text in options.name]
    return (
        (not options.tag or any(tag.lower() in case.tags for tag in options.tag))
        and not any(tag.lower() in case.tags for tag in options.exclude_tag)
        and (not patterns or any(fnmatch.fnmatchcase(case.name.lower(), each) for each in patterns))
        and (not options.case or case.name in options.case)
    )


def _body(files: list[SuiteFile], chosen: list[Chosen], options: Namespace) -> Fields:
    """All the files as one suite, so that nothing runs unless every case is valid."""
    given = dict(options.label)
    # A shard is compared with the same shard of another run.
    shard = " shard {}/{}".format(*options.shard) if options.shard else ""
    name = ", ".join(dict.fromkeys(file.name for file in files))[: _LONGEST_SUITE_NAME - len(shard)] + shard
    sources = {key: text for file, case in chosen for key, text in file.sources_of(case).items()}
    common = {key: value for key, value in files[0].labels.items() if all(f.labels.get(key) == value for f in files)}
    return {
        "name": name,
        "labels": ci.labels() | common | given,
        "fail_fast": options.fail_fast or any(file.fail_fast for file in files),
        "files": sources,
        "cases": [
            merged(case.request, {"labels": given} if given else {})
            | {"group": case.group, "name": case.name, "tags": case.tags}
            | ({"xfail": case.xfail} if case.xfail else {})
            for _, case in chosen
        ],
    }


def _submit(runner: Runner, body: Fields, chosen: list[Chosen]) -> Fields:
    try:
        return runner.submit_suite(body)
    except (SpecError, RequestError) as error:
        if not (place := re.fullmatch(r"cases\[(\d+)](.*)", error.field)):
            if error.field == "name":
                raise chosen[0].file.error(error.field, error.message) from None
            raise
        file, case = chosen[int(place[1])]
        raise file.error(case.origin + place[2], error.message) from None


def _follow(runner: Runner, run: Fields) -> Fields:
    cases: dict[str, Fields] = {}
    pause_s = 0.01
    try:
        with contextlib.closing(Progress()) as progress:
            while True:
                cases |= {case["id"]: case for case in run["cases"]}
                progress.show(run)
                if run["status"] not in UNFINISHED:
                    return run | {"cases": list(cases.values())}
                time.sleep(pause_s)
                left = sum(run["counts"].get(status, 0) for status in UNFINISHED)
                pause_s = min(pause_s * 1.1, _LONGEST_POLL_S if left > _LAST_CASES else _LONGEST_LAST_POLL_S)
                run = runner.suite(run["id"], run["revision"])
    except KeyboardInterrupt:
        runner.cancel_suite(run["id"])
        raise CommandError("interrupted; the remaining cases are cancelled") from None


def _add_links(suite: Fields, chosen: list[Chosen], address: str | None) -> None:
    join = subprocess.list2cmdline if os.name == "nt" else shlex.join
    if address:
        suite["url"] = f"{address}/#/suites/{suite['id']}"
    for case, (file, _) in zip(suite["cases"], chosen, strict=True):
        naming = [f"--case={case['name']}"] if case["name"].startswith("-") else ["--case", case["name"]]
        case["replay"] = join(["kverify", "run", str(file.path), *naming, *(["--server", address] if address else [])])
        if address:
            case["url"] = f"{address}/#/results/{case['id']}"


def _comparison(suite: Fields, options: Namespace) -> Fields | None:
    if not options.baseline:
        return None
    try:
        comparison = compared(options.baseline, suite, options)
    except (Error, SpecError) as error:  # a branch's first run has none, and its verdict stands
        print(printable(f"kverify: no comparison: {error}"), file=sys.stderr)
        return None
    print(f"\n{reports.comparison_table(comparison)}")
    return comparison


def _write_reports(suite: Fields, comparison: Fields | None, options: Namespace) -> None:
    if options.junit:
        options.junit.write_bytes(reports.junit(suite))
    if options.json:
        options.json.write_text(json.dumps(suite, indent=2), "utf-8")
    if options.markdown:
        options.markdown.write_text(reports.markdown(suite, comparison), "utf-8")
    elif step_summary := os.environ.get("GITHUB_STEP_SUMMARY"):
        with Path(step_summary).open("a", encoding="utf-8") as file:
            file.write(reports.markdown(suite, comparison))
