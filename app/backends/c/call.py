"""The generated C or C++ that calls an entry. So the compiler checks `args` against it, and converts scalars."""

from collections.abc import Mapping

from app.backends.base import Program
from app.backends.forms import Form, Struct
from ops.dtypes import is_float, name_of
from ops.errors import SpecError

CALL_FILE = "kernel.args"
"""What the compiler's messages call it."""
EXPORTS = {"exports.map": "{ global: kverify_launch; local: *; };"}
EXPORTS_FLAG = "-Wl,--gc-sections,--version-script=exports.map"
"""With only the call exported, the linker drops all that the entry can't reach."""

_CPP_POINTER = (
    "struct kverify_pointer { void *kverify_to; template <class kverify_type> operator kverify_type *() "
    "const { return static_cast<kverify_type *>(kverify_to); } };"
)
_QUIET = ("conversion", "float-conversion", "pedantic", "cast-align", "strict-aliasing", "padded", "double-promotion")
_QUIET_IN_C, _QUIET_IN_CPP = ("declaration-after-statement", "c++-compat"), ("old-style-cast",)
_POISONED_BYTES = 256  # after a struct, so that a member which `args` leaves out holds NaN or a wild pointer


def check_structs(program: Program) -> None:
    """Raises `SpecError`."""
    for position, form in enumerate(program.forms):
        if program.source and isinstance(form, Struct) and not (form.by_pointer or form.type_name):
            problem = 'a struct by value needs its type, as in "struct params{...}"; "&{...}" is a pointer to one'
            raise SpecError(f"kernel.args[{position}]", problem)


class Caller:
    def __init__(self, program: Program, types: Mapping[str, str], *, cpp: bool, by_name: bool = False) -> None:
        """`by_name` lets C++ choose among overloads and fill in default arguments."""
        self._by_name = by_name
        self._program = program
        self._types = types
        self._cpp = cpp
        self._definitions: list[str] = []
        self._statements: list[str] = []

    def text(self) -> str:
        """It defines `kverify_launch`, which takes a pointer to each scalar, and each tensor's address."""
        program, linkage = self._program, 'extern "C" ' * self._cpp
        passed = [self._argument(form) for form in program.forms]
        call, result = f"kverify_entry({', '.join(value for _, value in passed)})", "void"
        if program.returns:
            result = self._types[name_of(program.parameters[-1].dtype)]
            call = f"*({result} *)kverify_slots[{len(program.parameters) - 1}] = {call}"
        entry, init = program.entry, program.init
        if not program.source:
            # Under names of our own, since the compiler knows another signature for one such as `tanh`.
            types = ", ".join(type_name for type_name, _ in passed)
            self._definitions.append(f'{result} kverify_exported({types}) __asm__("{entry}");')
            self._definitions += [f'void kverify_init(void) __asm__("{init}");'] if init else []
            entry, init = "kverify_exported", init and "kverify_init"
        signature = f'{linkage}__attribute__((visibility("default"))) void kverify_launch(void **kverify_slots)'
        quiet = (*_QUIET, *(_QUIET_IN_CPP if self._cpp else _QUIET_IN_C))
        lines = [
            *(f'#pragma GCC diagnostic ignored "-W{each}"' for each in quiet),
            _CPP_POINTER if self._cpp else '#pragma GCC diagnostic error "-Wint-conversion"',
            *self._definitions,
            f"{signature};\n{signature} {{",
            *([f"static int kverify_begun;\nif (!kverify_begun) {init}();\nkverify_begun = 1;"] if init else []),
            *self._statements,
            # Through a volatile pointer, so that the kernel is compiled as its author's callers would see it.
            f"#define kverify_entry {entry}"
            if self._by_name
            else f"{'auto' if self._cpp else '__auto_type'} volatile kverify_entry = &{entry};",
            f"{call};\n}}\n",
        ]
        return "\n".join(lines)

    def _argument(self, form: Form) -> tuple[str, str]:
        """Its type, and an expression that converts to that of the entry's parameter."""
        if isinstance(form, Struct) and not form.by_pointer:
            variable, own_type = self._filled(form)
            type_name = form.type_name if self._program.source else own_type
            return type_name, f"*({type_name} *)(void *)&{variable}"
        type_name, value = self._single(form)
        return type_name, f"kverify_pointer{{{value}}}" if self._cpp and type_name == "void *" else value

    def _single(self, form: Form) -> tuple[str, str]:
        """A scalar or a pointer."""
        if form is None:
            return "void *", "nullptr" if self._cpp else "(void *)0"
        if isinstance(form, Struct):
            return "void *", f"(void *)&{self._filled(form)[0]}"
        parameter, slot = self._program.parameters[form], f"kverify_slots[{form}]"
        if parameter.is_tensor:
            return "void *", slot
        name, value = name_of(parameter.dtype), f"*({'double' if is_float(parameter.dtype) else 'long'} *){slot}"
        if name == "bfloat16":
            value = f"{'kv_bfloat16' if self._cpp else 'kv_float_to_bfloat16'}({value})"
        return self._types[name], value

    def _filled(self, struct: Struct) -> tuple[str, str]:
        """A variable that starts with the struct, and the struct's type."""
        number = len(self._definitions)
        self._definitions.append("")
        variable, own_type = f"kverify_struct_{number}", f"kverify_members_{number}"
        self._statements += [
            f"struct {{ {own_type} kverify_members; char kverify_after[{_POISONED_BYTES}]; }} {variable} "
            "__attribute__((aligned(64)));",
            f"__builtin_memset((void *)&{variable}, 0xff, sizeof {variable});",
        ]
        self._definitions[number] = f"typedef {self._members(struct, f'{variable}.kverify_members')} {own_type};"
        # The entry reads it as another type.
        self._statements.append(f'__asm__ volatile("" : : "r"(&{variable}) : "memory");')
        if (named := struct.type_name) and self._program.source:
            fits = f"sizeof({named}) - sizeof({own_type}) < __alignof__({named})"
            check = "static_assert" if self._cpp else "_Static_assert"
            self._statements.append(f'{check}({fits}, "the members given for {named} do not add up to its size");')
        return variable, own_type

    def _members(self, struct: Struct, place: str) -> str:
        """Adds the statements that fill them, and gives their struct's definition."""
        declared = []
        for position, member in enumerate(struct.members):
            name = f"kverify_{position}"
            if isinstance(member, Struct) and not member.by_pointer:
                type_name = self._members(member, f"{place}.{name}")
            else:
                type_name, value = self._single(member)
                self._statements.append(f"{place}.{name} = {value};")
            declared.append(f"{type_name} {name};")
        return f"struct {{ {' '.join(declared)} }}"
