"""Access tokens. Each is 256 random bits, so a plain hash is enough to keep it secret."""

import hashlib
import secrets
import time
from typing import NamedTuple

from sqlalchemy import Engine, delete, insert, select, update
from sqlalchemy.exc import IntegrityError

from app.store.tables import tokens
from ops.errors import SpecError, shown

FRESH_S = 0.5
"""How long a service may go by its copy of the tokens."""


class Token(NamedTuple):
    name: str
    read_only: bool
    created_s: int = 0
    revoked: bool = False


def digest_of(secret: bytes) -> str:
    return hashlib.sha256(secret).hexdigest()


def create(engine: Engine, name: str, *, read_only: bool) -> str:
    secret = f"kv_{secrets.token_urlsafe(32)}"
    row = Token(name, read_only, int(time.time()))._asdict() | {"digest": digest_of(secret.encode())}
    try:
        with engine.begin() as connection:
            connection.execute(delete(tokens).where(tokens.c.name == name, tokens.c.revoked))
            connection.execute(insert(tokens), row)
    except IntegrityError:
        raise SpecError("name", f"a token is already named {shown(name)}; revoke it, or choose another") from None
    return secret


def revoke(engine: Engine, name: str) -> None:
    """Its row stays, so that revoking the last token does not open the service to everyone."""
    with engine.begin() as connection:
        if not connection.execute(update(tokens).where(tokens.c.name == name).values(revoked=True)).rowcount:
            raise SpecError("name", f"no token is named {shown(name)}; `kverify token list` shows them")


def by_digest(engine: Engine) -> dict[str, Token]:
    with engine.connect() as connection:
        rows = connection.execute(select(tokens).order_by(tokens.c.name))
        return {row.digest: Token(row.name, row.read_only, row.created_s, row.revoked) for row in rows}
