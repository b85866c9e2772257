"""The command line's grammar."""

import os
import re
from argparse import SUPPRESS, ArgumentParser, ArgumentTypeError
from pathlib import Path


def _shard(text: str) -> tuple[int, int]:
    parts = re.fullmatch(r"(\d+)/(\d+)", text)
    if not parts or not 1 <= int(parts[1]) <= int(parts[2]):
        raise ArgumentTypeError(f"expected I/N with I from 1 to N, such as 2/4, got {text!r}")
    return int(parts[1]), int(parts[2])


def _label(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not name or not equals:
        raise ArgumentTypeError(f"expected NAME=VALUE, got {text!r}")
    return name, value


def _size(text: str) -> tuple[str, int]:
    if not (parts := re.fullmatch(r"\s*([^=\s]+)\s*=\s*(\d{1,18})\s*", text)):
        raise ArgumentTypeError(f"expected a name and a whole number, such as batch_size=4, got {text!r}")
    return parts[1], int(parts[2])


def _duration(text: str) -> float:
    parts = re.fullmatch(r"(\d{1,6}(?:\.\d+)?)([smhdw])", text.strip().lower())
    if not parts:
        raise ArgumentTypeError(f"expected a number with s, m, h, d or w, such as 30d, got {text!r}")
    return float(parts[1]) * {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}[parts[2]]


def _token_name(text: str) -> str:
    if not re.fullmatch(r"[\w.@-]{1,100}", text):
        raise ArgumentTypeError(f"expected up to 100 letters, digits and . @ _ -, got {text!r}")
    return text


def _token_actions(token: ArgumentParser) -> list[ArgumentParser]:
    actions = token.add_subparsers(required=True, metavar="ACTION", dest="action")
    create = actions.add_parser("create", help="make a token and print it, this once")
    create.add_argument("--read-only", action="store_true", help="it may read results, but not submit or cancel")
    revoke = actions.add_parser("revoke", help="end a token")
    for action in (create, revoke):
        action.add_argument("name", metavar="NAME", type=_token_name)
    return [create, revoke, actions.add_parser("list", help="show the tokens' names and rights")]


def _add_verify_options(verify: ArgumentParser) -> None:
    text = "a request as a JSON file, - for standard input, or a task: a Python file with a reference and its inputs"
    verify.add_argument("spec", metavar="SPEC", help=text)
    verify.add_argument("kernel", metavar="KERNEL", type=Path, nargs="?", help="the kernel's source, or a .so")
    verify.add_argument("--json", action="store_true", help="print the whole result as JSON")
    files = verify.add_argument_group("files", "What a source includes or imports is sent with it.")
    for flag, text in (
        ("--source", "the same as KERNEL"),
        ("--reference", "a NumPy or PyTorch reference, in place of op"),
        ("--baseline", "another kernel, to time beside this one"),
        ("--compile-commands", "default: the project's compile_commands.json that lists the kernel"),
    ):
        files.add_argument(flag, type=Path, metavar="FILE", help=text)
    for flags, name, text in (
        (["--inputs"], "inputs", "safetensors, .npy or .npz"),
        (["--expected"], "expected", "the outputs for those inputs"),
        (["--library"], "library", "a prebuilt .so that the kernel links to"),
        (["--file"], "files", "one more file of the kernel's project; * is a wildcard"),
        (["-I", "--include"], "include", "a folder of headers or modules"),
    ):
        files.add_argument(*flags, dest=name, type=Path, metavar="PATH", action="append", default=[], help=text)
    fields = verify.add_argument_group("fields", "These replace the request's own.")
    fields.add_argument("--entry", metavar="NAME", help="the kernel's function or module")
    fields.add_argument("--dtype", help="such as bfloat16")
    fields.add_argument("--device", help="such as cpu, cuda or virtual")
    fields.add_argument("--seed", type=int)
    fields.add_argument("--timeout", dest="timeout_s", type=float, metavar="SECONDS", help="for one launch")
    fields.add_argument("--size", type=_size, metavar="NAME=N", action="append", help="one of a task's sizes")
    for flag, text in (
        ("--backward", "verify the gradients too"),
        ("--thorough", "turn on every check that applies"),
        ("--benchmark", "time the kernel, and its baseline or its PyTorch reference"),
    ):
        fields.add_argument(flag, action="store_true", default=None, help=text)


def _add_run_options(run: ArgumentParser) -> None:
    run.add_argument("suites", metavar="SUITE", type=Path, nargs="+", help="a YAML or JSON file")
    choice = run.add_argument_group("which cases", "Each of the first four may be repeated.")
    for flags, metavar, text in (
        (["--tag"], "TAG", "those with any of these tags"),
        (["--exclude-tag"], "TAG", "none with this tag"),
        (["-k", "--name"], "TEXT", "those whose name contains this; * and ? are wildcards"),
        (["--case"], "NAME", "the case with exactly this name"),
    ):
        choice.add_argument(*flags, metavar=metavar, action="append", default=[], help=text)
    choice.add_argument("--shard", type=_shard, metavar="I/N", help="every Nth case, from the Ith")
    choice.add_argument("-x", "--fail-fast", action="store_true", help="start no case after one has failed")
    output = run.add_argument_group("reports")
    output.add_argument("--junit", type=Path, metavar="FILE", help="write JUnit XML")
    output.add_argument("--json", type=Path, metavar="FILE", help="write JSON, which `kverify compare` can read")
    output.add_argument("--markdown", type=Path, metavar="FILE", help="default: added to GITHUB_STEP_SUMMARY, if set")
    output.add_argument(
        "--label", type=_label, metavar="NAME=VALUE", action="append", default=[], help="beside those from CI variables"
    )
    output.add_argument("--baseline", metavar="RUN", help="also show what changed since a run, named as for `compare`")


def parser() -> ArgumentParser:
    root = ArgumentParser(prog="kverify", description="Tells whether a compute kernel is right.")
    commands = root.add_subparsers(required=True, metavar="COMMAND", dest="command")

    serve = commands.add_parser("serve", help="run the API and the dashboard, with their own workers")
    serve.add_argument("--host", help="default 127.0.0.1; any other than loopback needs a token")
    serve.add_argument("--port", type=int, help="default 8000")
    serve.add_argument("--private", type=int, help=SUPPRESS)  # the descriptor of a socket, from `kverify.private`
    commands.add_parser("stop", help="end the private service that `verify` and Python calls keep warm")

    verify = commands.add_parser(
        "verify", help="verify one kernel", epilog="Exits with 0 if it passed, 1 if it failed, and 2 otherwise."
    )
    _add_verify_options(verify)

    run = commands.add_parser(
        "run", help="run suites", epilog="Exits with 0 if every case passed, 1 if a kernel failed, and 2 otherwise."
    )
    _add_run_options(run)

    compare = commands.add_parser(
        "compare",
        help="compare two runs of a suite",
        epilog="Exits with 1 if a case newly fails, is less accurate or is slower; 2 on any other trouble; else 0.",
    )
    compare.add_argument("base", metavar="BASE", help="a run's id, a JSON report, or a label such as branch=main")
    compare.add_argument("head", metavar="HEAD", help="a run's id, or a JSON report")
    compare.add_argument("--json", action="store_true", help="print the comparison as JSON")

    doctor = commands.add_parser(
        "doctor",
        help="show the devices and languages that work here, and what to install for the rest",
        epilog="Exits with 0 if all that is installed works, and 1 otherwise.",
    )

    worker = commands.add_parser("worker", help="run a fleet's jobs on this machine")
    worker.add_argument(
        "--check", action="store_true", help="only exit with 0 if the worker on this data directory is in touch, else 1"
    )
    token_actions = _token_actions(commands.add_parser("token", help="make, list and revoke access tokens"))
    prune = commands.add_parser("prune", help="delete old results, uploads, kernel ids and idempotency keys")
    prune.add_argument("--older-than", type=_duration, required=True, metavar="AGE", help="such as 30d or 12h")
    prune.add_argument("--dry-run", action="store_true", help="only say what would go")

    commands.add_parser("schema", help="print the JSON Schema of a suite file")

    for command in (verify, run, compare):
        command.add_argument(
            "--server",
            metavar="URL",
            default=os.environ.get("KVERIFY_SERVER"),
            help="default: KVERIFY_SERVER; with none, it runs here",
        )
        command.add_argument(
            "--retry-for",
            type=float,
            metavar="SECONDS",
            default=120,
            help="how long to keep trying a server that went away; default 120",
        )
    for command in (serve, run, worker):
        command.add_argument("--workers", type=int, help="jobs at once; default: the number of cores, from 2 to 8")
    for command in (serve, worker, prune, *token_actions):
        command.add_argument(
            "--database-url",
            metavar="URL",
            help="a fleet's PostgreSQL; keep a password in KVERIFY_DATABASE_URL instead",
        )
    for command in (serve, verify, run, doctor, worker, prune, *token_actions):
        command.add_argument("--data-dir", type=Path, help="where results and builds are kept")
    for command in (serve, verify, run, doctor, worker):
        command.add_argument("--sandbox", choices=["on", "off"], help="off runs kernels unconfined, but with limits")
    return root
