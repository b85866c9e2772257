"""All that `kverify` raises."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from kverify.answer import Result


class Error(Exception):
    """The root of the tree."""


class RequestError(Error, ValueError):
    """The request is invalid, or can't be made of what was given. Nothing ran."""

    def __init__(self, field: str, message: str) -> None:
        super().__init__(field, message)
        self.field = field
        self.message = message

    def __str__(self) -> str:
        return f"{self.field}: {self.message}"


class ServiceError(Error):
    """The service could not be started or reached, or would not take the request."""


class CheckError(Error, AssertionError):
    """`check` met anything but a pass. The message is the diagnosis."""

    def __init__(self, result: "Result") -> None:
        super().__init__(result)
        self.result = result
