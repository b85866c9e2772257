"""The schema. A change here needs a migration in migrations/versions."""

import hashlib

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    String,
    Table,
    Text,
)

metadata = MetaData()

suites = Table(
    "suites",
    metadata,
    Column("id", String(32), primary_key=True),
    Column("position", BigInteger, nullable=False, unique=True),
    Column("name", String(100), nullable=False),
    Column("fail_fast", Boolean, nullable=False),
    Column("brief", Text, nullable=False),
    Index("suites_by_name", "name", "position"),
)

jobs = Table(
    "jobs",
    metadata,
    Column("id", String(32), primary_key=True),
    # Both come from `clock`: the tick at which the job was added, and the tick of its last change.
    Column("position", BigInteger, nullable=False, unique=True),
    Column("revision", BigInteger, nullable=False),
    Column("created_s", BigInteger, nullable=False),
    Column("status", String(16), nullable=False),
    Column("op", String(100), nullable=False),
    Column("dtype", String(100), nullable=False),
    Column("case_key", String(32), nullable=False),
    Column("suite_id", ForeignKey("suites.id", ondelete="CASCADE")),
    Column("attempts", Integer, nullable=False),
    Column("brief", Text, nullable=False),
    Column("replay_of", String(32)),
    # These hold the filtered columns too, so that a filter which matches little reads no row.
    Index("jobs_in_order", "position", "status", "op", "dtype", "revision"),
    Index("jobs_by_status", "status", "position", "op", "dtype", "revision"),
    Index("jobs_by_revision", "revision", "position"),
    Index("jobs_by_case", "case_key", "position", "status"),
    Index("jobs_by_suite", "suite_id", "status", "position"),
)

# Apart from `jobs`, which stays small enough to scan.
documents = Table(
    "documents",
    metadata,
    Column("job_id", ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True),
    Column("result", Text, nullable=False),
    Column("request", Text, nullable=False),
)

# Of jobs and of suites: the clock gives no two of them the same position.
labels = Table(
    "labels",
    metadata,
    Column("name", String(100), primary_key=True),
    Column("position", BigInteger, primary_key=True, autoincrement=False),
    Column("value", String(1000), nullable=False),
    Index("labels_by_value", "name", "value", "position"),
    Index("labels_in_order", "position", "name", "value"),
)

reproducers = Table(
    "reproducers",
    metadata,
    Column("job_id", ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True),
    Column("archive", LargeBinary, nullable=False),
)

idempotency_keys = Table(
    "idempotency_keys",
    metadata,
    Column("key", String(255), primary_key=True),
    Column("digest", String(64), nullable=False),
    Column("target", String(32), nullable=False),
)

# One row, advanced by every write. Its lock makes ticks commit in order, so a poller misses none.
clock = Table("clock", metadata, Column("tick", BigInteger, nullable=False))

tokens = Table(
    "tokens",
    metadata,
    Column("name", String(100), primary_key=True),
    Column("digest", String(64), nullable=False),
    Column("read_only", Boolean, nullable=False),
    Column("created_s", BigInteger, nullable=False),
    Column("revoked", Boolean, nullable=False),
)

# So that pruning keeps the uploads that a replay would need.
job_uploads = Table(
    "job_uploads",
    metadata,
    Column("job_id", ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True),
    Column("upload", String(200), primary_key=True),
)

# The rest stay empty outside a fleet.

files = Table(
    "files",
    metadata,
    Column("key", String(255), primary_key=True),
    Column("parts", Integer, nullable=False),
    Column("used_s", BigInteger, nullable=False),
)

file_parts = Table(
    "file_parts",
    metadata,
    Column("file", ForeignKey("files.key", ondelete="CASCADE"), primary_key=True),
    Column("number", Integer, primary_key=True, autoincrement=False),
    Column("content", LargeBinary, nullable=False),
)

# From a build's request until its caller has the answer.
builds = Table(
    "builds",
    metadata,
    Column("id", String(32), primary_key=True),
    Column("created_s", BigInteger, nullable=False),
    Column("request", Text, nullable=False),
    Column("result", Text),
)

offers = Table(
    "offers",
    metadata,
    Column("worker", BigInteger, primary_key=True, autoincrement=False),
    Column("version", String(100), nullable=False),
    Column("member", Text),
)

api_version = Table("api_version", metadata, Column("version", String(100), nullable=False))


def label_key(value: str) -> str:
    """What `labels` holds of a value. PostgreSQL can't index a long one, and filters only compare them."""
    return value if len(value) <= 200 else hashlib.sha256(value.encode()).hexdigest()
