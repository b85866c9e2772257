"""What a user is told of a step that can't be evaluated. The traceback gives its line."""

from ops.errors import ReferenceFaultError


def random_op(name: str) -> ReferenceFaultError:
    return ReferenceFaultError(
        f"{name} is random, so there is no one right result; pass the random numbers in as an input, "
        "or turn dropout off with p=0 or eval()"
    )


def unknown_op(name: str, cause: object) -> ReferenceFaultError:
    reason = str(cause).strip().partition("\n")[0][:200]
    return ReferenceFaultError(f"{name} can't be evaluated ({reason}); write that step with other ops")
