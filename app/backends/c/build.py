"""Running the system compiler on a recipe: one file of a project, or the library that the kernel's process loads."""

import marshal
import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from app.backends import obstacles
from app.backends.base import Built, Recipe
from app.backends.c import unresolved
from app.backends.c.call import EXPORTS, EXPORTS_FLAG
from app.backends.c.errors import first_error, tidied
from app.backends.project import FOLDER, at_place, left_by_child, write_files
from app.backends.runtimes.exchange import MISFIT
from app.sandbox.jail import Finished, Jail

# Otherwise a kernel named like a C library function, such as `select`, would lose to it.
_OWN_SYMBOLS_FIRST = "-Wl,-Bsymbolic"
_OUTPUT = "output"
_MOST_LINKS = 20  # a log that is cut short names only some of the symbols


class CBuild:
    def __init__(self, compiler: str, readable: Sequence[str], recipe: Recipe, jail: Jail, folder: Path) -> None:
        self._compiler = compiler
        self._readable = readable
        self._recipe = recipe
        self._jail = jail
        self._folder = folder
        self._flags = [flag for flag in recipe.flags if not flag.startswith("-l")]

    def run(self, main: str) -> Built:
        """`main` is the file that calls the entry."""
        write_files(self._folder, self._recipe.files)
        for name, content in self._recipe.binaries.items():
            (self._folder / name).write_bytes(content if isinstance(content, bytes) else content.read_bytes())
        if "-c" in self._flags:
            return self._outcome(self._cc(*self._flags, "-o", _OUTPUT), main)
        return self._linked(main)

    def _cc(self, *arguments: str) -> Finished:
        return self._jail.run([self._compiler, *arguments], self._folder, self._readable)

    def _linked(self, main: str) -> Built:
        binaries = self._recipe.binaries
        libraries = [f"./{name}" for name in binaries if name.endswith(".so")]
        inputs = [name for name in binaries if name.endswith(".o")] or [main]
        command = [*self._flags, *inputs, "-o", _OUTPUT, _OWN_SYMBOLS_FIRST, unresolved.LINKER_FLAG]
        if EXPORTS.keys() <= self._recipe.files.keys():
            command.append(EXPORTS_FLAG)
        command += [*libraries, *(flag for flag in self._recipe.flags if flag.startswith("-l")), "-lm"]
        if libraries:
            libraries = [*self._stand_ins_for_libraries(command), *libraries]
        finished, missing = self._cc(*command), dict[str, str]()
        for _ in range(_MOST_LINKS):
            named = [name for name in unresolved.named_in(finished.output) if name not in missing]
            if not (finished.exit_code and named):
                break
            missing |= zip(named, self._demangled(named), strict=False)
            if self._recipe.entry in (name.partition("(")[0] for name in missing.values()):
                problem = f"{self._recipe.entry} is declared, but not defined"
                return self._recipe.left_out or Built(None, tidied(finished.output), problem)
            write_files(self._folder, unresolved.stand_ins(missing, self._recipe.left_out))
            self._cc("-c", "-O1", "-fPIC", "-x", "c", unresolved.SOURCE, "-o", "unresolved.o")
            finished = self._cc(*command, "unresolved.o")
        built = self._outcome(finished, main)
        if built.artifact is None:
            return built
        note = f"nothing defines these, so the kernel must not reach them: {', '.join(missing.values())[:4000]}\n"
        # Otherwise it is the bare library. The loader tells the two apart.
        bundle = {name: (self._folder / name).read_bytes() for name in libraries} | {"": built.artifact}
        return Built(marshal.dumps(bundle) if libraries else built.artifact, built.log + note * bool(missing))

    def _stand_ins_for_libraries(self, command: Sequence[str]) -> list[str]:
        """A library of the symbols that the prebuilt ones lack. Without it, only their functions may be missing."""
        named = unresolved.named_in(self._cc(*command, "-Wl,-z,undefs,--no-allow-shlib-undefined").output)
        if not named:
            return []
        symbols = dict(zip(named, self._demangled(named), strict=False))
        write_files(self._folder, unresolved.stand_ins(symbols, self._recipe.left_out, visibility="protected"))
        finished = self._cc("-shared", "-O1", "-fPIC", "-x", "c", unresolved.SOURCE, "-o", "unresolved.so")
        return ["./unresolved.so"] if finished.exit_code == 0 else []

    def _demangled(self, names: list[str]) -> list[str]:
        if any(name.startswith("_Z") for name in names) and (tool := shutil.which("c++filt", path=os.defpath)):
            plain = self._jail.run([tool, *names], self._folder).output.splitlines()
            return plain if len(plain) == len(names) else names
        return names

    def _outcome(self, finished: Finished, main: str) -> Built:
        if finished.exit_code is None:
            return obstacles.unfinished(finished, self._jail.timeout_s)
        log, source = finished.output, self._recipe.source_path
        if finished.exit_code == 0 and (artifact := left_by_child(self._folder / _OUTPUT)):
            return Built(artifact, tidied(log))
        error = first_error(log)
        # A source that lacks its last brace runs on into the call.
        if error.in_call and (alone := self._source_alone(main)).exit_code:
            log, error = alone.output, first_error(alone.output)
        file = None if error.file == source else error.file
        message = f"{MISFIT}: {error.message}" if error.in_call else at_place(error.message, error.line, file)
        if error.in_call and "'kernel'" in error.message:
            message += "; name the function in kernel.entry"
        return obstacles.explained(Built(None, tidied(log), message, error.line, file=file))

    def _source_alone(self, main: str) -> Finished:
        flags = [flag for flag in self._flags if flag not in ("-c", main)]
        language = "c" if main.endswith(".c") else "c++"
        return self._cc(*flags, "-w", "-fsyntax-only", "-x", language, f"{FOLDER}/{self._recipe.source_path}")
