"""The schema. A change here needs a migration in migrations/versions."""

from sqlalchemy import BigInteger, Column, ForeignKey, Index, Integer, LargeBinary, MetaData, String, Table, Text

metadata = MetaData()

jobs = Table(
    "jobs",
    metadata,
    Column("id", String(32), primary_key=True),
    # Both come from `clock`: the tick at which the job was added, and the tick of its last change.
    Column("position", BigInteger, nullable=False, unique=True),
    Column("revision", BigInteger, nullable=False, unique=True),
    Column("status", String(16), nullable=False),
    Column("op", String(100), nullable=False),
    Column("attempts", Integer, nullable=False),
    Column("brief", Text, nullable=False),
    Column("result", Text, nullable=False),
    Column("request", Text, nullable=False),
    Index("jobs_by_status", "status", "position"),
    Index("jobs_by_op", "op", "position"),
)

labels = Table(
    "labels",
    metadata,
    Column("job_id", ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True),
    Column("name", String(100), primary_key=True),
    Column("value", String(1000), nullable=False),
    Index("labels_by_value", "name", "value"),
)

reproducers = Table(
    "reproducers",
    metadata,
    Column("job_id", ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True),
    Column("archive", LargeBinary, nullable=False),
)

# One row, advanced by every write. Its lock makes ticks commit in order, so a poller misses none.
clock = Table("clock", metadata, Column("tick", BigInteger, nullable=False))
