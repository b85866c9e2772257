"""Builds a library whose entry is a host function."""

import re
from pathlib import Path

from app.backends import obstacles, unresolved
from app.backends.base import Built
from app.backends.build_flags import SOURCE_LANGUAGES
from app.backends.nvcc.errors import first_error
from app.backends.nvcc.files import DEFINES, MAIN
from app.backends.nvcc.toolchain import CompilerError, Toolchain, for_source, run
from app.backends.project import FOLDER, Project, write_files
from app.backends.runtimes.exchange import Order, Product, builder

_LIBRARY = "launcher.so"
_EXPORTS = "exports.map"


@builder
def build(order: Order) -> Product:
    project, (tools, flags) = Project(*order["project"]), for_source(order)
    text = "\n".join([Path(MAIN).read_text(), *project.files.values()])
    included = tuple(f"/{each}" for each in re.findall(r'#\s*include\s*["<](?:\.\.?/)*([^">\n]+)', text))
    others = [
        f"{FOLDER}/{path}"
        for path in project.files
        if Path(path).suffix in (".cu", *SOURCE_LANGUAGES) and not f"/{path}".endswith(included)
    ]
    # With only the entry exported, the linker drops all that it can't reach, `main` among it.
    write_files(Path(), {_EXPORTS: "{ global: kverify_launch; local: *; };"})
    try:
        print(tools.compile(MAIN, "main.o", [*flags, "--keep"]), end="")
        objects, left_out = _other_objects(tools, others, flags)
        objects.insert(0, "main.o")
        _link(tools, [*objects, *tools.runtime(objects)], flags, left_out)
    except CompilerError as error:
        print(error, end="")
        raise first_error(str(error), tools.absent) from None
    about = {"files": list(project.files), "returns": order["returns"]}
    return Product(about, Path(_LIBRARY).read_bytes(), Path(MAIN).with_suffix(".ptx").read_text(errors="replace"))


def _other_objects(tools: Toolchain, sources: list[str], flags: list[str]) -> tuple[list[str], Built | None]:
    """A source that does not compile is left out, which matters only if the entry reaches what it defines."""
    objects, left_out = [], None
    for number, source in enumerate(sources):
        own = [f"--pre-include={DEFINES}", f"-Dmain=kverify_main_{number}"]
        try:
            print(tools.compile(source, f"{number}.o", [*flags, *own]), end="")
            objects.append(f"{number}.o")
        except CompilerError as error:
            print(error, end="")
            fault = first_error(str(error), tools.absent)
            failed = Built(None, str(error), str(fault), fault.line, obstacle=fault.obstacle, file=fault.file)
            left_out = left_out or obstacles.explained(failed)
    return objects, left_out


def _link(tools: Toolchain, inputs: list[str], flags: list[str], left_out: Built | None) -> None:
    command = [tools.cxx, "-shared", *inputs, "-o", _LIBRARY, unresolved.LINKER_FLAG]
    command += [f"-Wl,--gc-sections,--version-script={_EXPORTS}", *["-fopenmp"] * ("-fopenmp" in " ".join(flags))]
    try:
        run(*command)
    except CompilerError as error:
        if not (missing := unresolved.named_in(str(error))):
            raise
        names = dict(zip(missing, run("c++filt", *missing).splitlines(), strict=True))
        write_files(Path(), unresolved.stand_ins(names, left_out, "the host code needs more than was submitted"))
        run(tools.cxx, "-c", "-O1", "-fPIC", "-x", "c", unresolved.SOURCE, "-o", "unresolved.o")
        run(*command, "unresolved.o")
