"""Compiler flags as a build system writes them: which ones matter, and which are allowed."""

import posixpath
import re
from collections.abc import Iterator, Sequence

from app.backends.project import FOLDER
from ops.errors import SpecError, shown

SOURCE_LANGUAGES = {
    ".c": "c",
    **dict.fromkeys([".cc", ".cpp", ".cxx", ".c++", ".C"], "c++"),
    ".S": "assembler-with-cpp",
    ".s": "assembler",
}
"""By a file's ending, as `cc -x` names them."""

_PATH_FLAGS = ("-I", "-isystem", "-iquote", "-idirafter", "-include")
_DROPPED_WITH_VALUE = ("-o", "-x", "-MF", "-MT", "-MQ", "-MJ")
_DROPPED = re.compile(
    r"-(c|-|pipe|shared|rdynamic|MM?D|MP|M[FTQJ].+|x(c|c\+\+)|no-canonical-prefixes|f(no-)?(pic|PIC|pie|PIE)"
    r"|f(no-)?(color-diagnostics|diagnostics-.*|message-length=.*)|f(file|debug|macro)-prefix-map=.*|frandom-seed=.*"
    r"|Wa,--noexecstack|Wl,(-O\d|--(no-)?as-needed|--gc-sections|--no-undefined|-z,(relro|now|defs|noexecstack)))"
)
_ALLOWED_OPTION = re.compile(
    r"-(O\w*|g[\w=-]*|w|ansi|pthread|pedantic(-errors)?|std=[\w+]+|[DU]\w.*|l[\w+.-]+|[fmW][\w+=.,-]*|-param=[\w=-]+)"
)
# These load code into the compiler, pass options on unchecked, or need a runtime that only `sanitize` sets up.
_REFUSED_OPTION = re.compile(r"-(W[alp],|fplugin|fpass-plugin|fsanitize|fmodule-mapper|mllvm)")
_SYSTEM_HEADERS = re.compile(r"/usr(/local)?/include(/.*)?")


def essential_flags(options: Sequence[str], with_value: str = "--param") -> Iterator[tuple[int, str]]:
    """Each flag that can change the code, with its position, and joined to its value. Raises `SpecError`.

    `with_value` matches the compiler's own flags that are joined to the next word by "=".
    """
    remaining = enumerate(options)
    for position, option in remaining:
        by_equals = re.fullmatch(with_value, option)
        if by_equals or option in (*_PATH_FLAGS, *_DROPPED_WITH_VALUE, "-D", "-U"):
            if not (value := next(remaining, (0, ""))[1]):
                raise SpecError(f"kernel.options[{position}]", f"expected a value after {option}")
            if option in _DROPPED_WITH_VALUE:
                continue
            option += f"={value}" if by_equals else value
        names_source = "-c" in options and not option.startswith("-") and option.endswith((*SOURCE_LANGUAGES, ".cu"))
        if flag := next((each for each in _PATH_FLAGS if option.startswith(each)), None):
            yield position, flag + _in_job(option.removeprefix(flag).strip(), position)
        elif re.fullmatch(r"-Wp,-[DU][^,]+(,-[DU][^,]+)*", option):
            yield from ((position, each) for each in option.split(",")[1:])
        elif not (_DROPPED.fullmatch(option) or names_source):
            yield position, option


def is_allowed(option: str) -> bool:
    return bool(_ALLOWED_OPTION.fullmatch(option)) and not _REFUSED_OPTION.match(option)


def names_a_path(flag: str) -> bool:
    return flag.startswith(_PATH_FLAGS)


def _in_job(given: str, position: int) -> str:
    path = posixpath.normpath(given)
    if _SYSTEM_HEADERS.fullmatch(path):
        return path
    if path.split("/")[0] in ("", ".."):
        problem = f"expected a path among kernel.files, from the project's root, got {shown(given)}"
        raise SpecError(f"kernel.options[{position}]", problem)
    return f"{FOLDER}/{path}"
