"""Tells whether a compute kernel is right.

    kverify.check(my_softmax, op="softmax", shape=[8, 1000], dtype="float16")

Importing it loads nothing else, and claims no other name: a caller's own packages may be called `app` or `ops`.
"""

import importlib

TYPE_CHECKING = False
if TYPE_CHECKING:
    from kverify.answer import Result
    from kverify.errors import CheckError, Error, RequestError, ServiceError
    from kverify.preparing import Request, prepare
    from kverify.verifying import check, check_async, verify, verify_async, verify_many

__all__ = [
    "CheckError",
    "Error",
    "Request",
    "RequestError",
    "Result",
    "ServiceError",
    "check",
    "check_async",
    "prepare",
    "verify",
    "verify_async",
    "verify_many",
]

if not TYPE_CHECKING:  # or a type checker would take any name

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'kverify' has no attribute {name!r}")
        homes = {"Result": "answer", "Request": "preparing", "prepare": "preparing"}
        home = homes.get(name, "errors" if name.endswith("Error") else "verifying")
        return getattr(importlib.import_module(f"kverify.{home}"), name)

    def __dir__() -> list[str]:
        return __all__
