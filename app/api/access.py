"""Which tokens are good, and how often each may post."""

import math
import time
from collections import Counter

from sqlalchemy import Engine
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException

from app.settings import Settings
from app.store import tokens
from app.store.tokens import Token

_WINDOW_S = 60
_ANYONE = Token("", read_only=False)


class Access:
    def __init__(self, settings: Settings, engine: Engine) -> None:
        self._engine = engine
        secret = settings.token.get_secret_value().encode() if settings.token else None
        self._configured = {tokens.digest_of(secret): _ANYONE} if secret else {}
        self._most_posts = settings.max_posts_per_minute
        self._posts: Counter[str] = Counter()
        self._window_end = 0.0
        self._load()

    @property
    def needs_token(self) -> bool:
        return bool(self._known)

    def _load(self) -> None:
        asked = time.monotonic()
        self._known = tokens.by_digest(self._engine) | self._configured
        self._stale_at = asked + tokens.FRESH_S

    async def refresh(self) -> None:
        if time.monotonic() > self._stale_at:
            await run_in_threadpool(self._load)

    def check(self, authorization: str, *, writes: bool) -> None:
        token = self._token(authorization) if self.needs_token else _ANYONE
        if writes and token.read_only:
            raise HTTPException(403, "Authorization: this token is read-only")
        if writes:
            self._count_post(token.name)

    def _token(self, authorization: str) -> Token:
        scheme, _, given = authorization.partition(" ")
        # Looked up by its hash, so the time that this takes tells nothing of the secret.
        token = self._known.get(tokens.digest_of(given.strip().encode("latin-1")))
        if scheme.lower() != "bearer" or token is None or token.revoked:
            raise HTTPException(401, "Authorization: expected the bearer token", {"WWW-Authenticate": "Bearer"})
        return token

    def _count_post(self, caller: str) -> None:
        now = time.monotonic()
        if now >= self._window_end:
            self._posts.clear()
            self._window_end = now + _WINDOW_S
        self._posts[caller] += 1
        if self._posts[caller] > self._most_posts:
            detail = f"the limit is {self._most_posts:,} posts a minute; a suite takes many cases in one"
            raise HTTPException(429, detail, {"Retry-After": str(math.ceil(self._window_end - now))})
