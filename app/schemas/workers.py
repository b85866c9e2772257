"""Who runs jobs, and how many wait for them."""

from app.schemas.catalogue import Capabilities


class Host(Capabilities):
    """A machine that takes jobs."""

    name: str
    version: str
    workers: int
    """How many jobs it runs at once."""
    sandbox: str
    max_tensor_bytes: int


class Workers(Capabilities):
    """The devices and languages are those of all the hosts together."""

    queued: int
    running: int
    workers: int
    hosts: list[Host]
