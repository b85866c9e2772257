"""Builds a library whose entry is a host function."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from app.backends import obstacles
from app.backends.base import Built
from app.backends.c import unresolved
from app.backends.c.call import EXPORTS, EXPORTS_FLAG
from app.backends.c.flags import SOURCE_LANGUAGES
from app.backends.c.sources import translation_units
from app.backends.nvcc.errors import first_error
from app.backends.nvcc.files import DEFINES, MAIN
from app.backends.nvcc.toolchain import CompilerError, Toolchain, for_source, run
from app.backends.project import FOLDER, Project, write_files
from app.backends.runtimes.exchange import Order, Product, builder

_LIBRARY = "launcher.so"


@builder
def build(order: Order) -> Product:
    project, (tools, flags) = Project(*order["project"]), for_source(order)
    units = translation_units({"": Path(MAIN).read_text(), **project.files}, (".cu", *SOURCE_LANGUAGES))
    others = [f"{FOLDER}/{path}" for path in units]
    write_files(Path(), EXPORTS)
    try:
        objects, left_out = _objects(tools, others, flags)
        _link(tools, [*objects, *tools.runtime(objects)], flags, left_out)
    except CompilerError as error:
        print(error, end="")
        raise first_error(str(error), tools.absent) from None
    about = {"files": list(project.files), "returns": order["returns"]}
    return Product(about, Path(_LIBRARY).read_bytes(), Path(MAIN).with_suffix(".ptx").read_text(errors="replace"))


def _objects(tools: Toolchain, others: list[str], flags: list[str]) -> tuple[list[str], Built | None]:
    """Another source that does not compile is left out, which matters only if the entry reaches what it defines."""

    def compile_other(number: int) -> str:
        own = [f"--pre-include={DEFINES}", f"-Dmain=kverify_main_{number}"]
        return tools.compile(others[number], f"{number}.o", [*flags, *own])

    with ThreadPoolExecutor(2) as pool:
        main = pool.submit(tools.compile, MAIN, "main.o", [*flags, "--keep"])
        compiling = [pool.submit(compile_other, number) for number in range(len(others))]
        if main.exception():
            pool.shutdown(cancel_futures=True)
    print(main.result(), end="")
    objects, left_out = ["main.o"], None
    for number, each in enumerate(compiling):
        try:
            print(each.result(), end="")
            objects.append(f"{number}.o")
        except CompilerError as error:
            print(error, end="")
            fault = first_error(str(error), tools.absent)
            failed = Built(None, str(error), str(fault), fault.line, obstacle=fault.obstacle, file=fault.file)
            left_out = left_out or obstacles.explained(failed)
    return objects, left_out


def _link(tools: Toolchain, inputs: list[str], flags: list[str], left_out: Built | None) -> None:
    command = [tools.cxx, "-shared", *inputs, "-o", _LIBRARY, unresolved.LINKER_FLAG]
    command += [EXPORTS_FLAG, *["-fopenmp"] * ("-fopenmp" in " ".join(flags))]
    try:
        run(*command)
    except CompilerError as error:
        if not (missing := unresolved.named_in(str(error))):
            raise
        names = dict(zip(missing, run("c++filt", *missing).splitlines(), strict=True))
        write_files(Path(), unresolved.stand_ins(names, left_out, "the host code needs more than was submitted"))
        run(tools.cxx, "-c", "-O1", "-fPIC", "-x", "c", unresolved.SOURCE, "-o", "unresolved.o")
        run(*command, "unresolved.o")
