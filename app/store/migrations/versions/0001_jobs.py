"""Suites, jobs, and what belongs to them."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def _job_id() -> sa.Column[str]:
    return sa.Column("job_id", sa.String(32), sa.ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True)


def upgrade() -> None:
    op.create_table(
        "suites",
        sa.Column("id", sa.String(32), primary_key=True),
        sa.Column("position", sa.BigInteger, nullable=False, unique=True),
        sa.Column("name", sa.String(100), nullable=False),
        sa.Column("fail_fast", sa.Boolean, nullable=False),
        sa.Column("brief", sa.Text, nullable=False),
    )
    op.create_index("suites_by_name", "suites", ["name", "position"])
    op.create_table(
        "jobs",
        sa.Column("id", sa.String(32), primary_key=True),
        sa.Column("position", sa.BigInteger, nullable=False, unique=True),
        sa.Column("revision", sa.BigInteger, nullable=False),
        sa.Column("created_s", sa.BigInteger, nullable=False),
        sa.Column("status", sa.String(16), nullable=False),
        sa.Column("op", sa.String(100), nullable=False),
        sa.Column("dtype", sa.String(100), nullable=False),
        sa.Column("case_key", sa.String(32), nullable=False),
        sa.Column("suite_id", sa.String(32), sa.ForeignKey("suites.id", ondelete="CASCADE")),
        sa.Column("attempts", sa.Integer, nullable=False),
        sa.Column("brief", sa.Text, nullable=False),
    )
    op.create_index("jobs_in_order", "jobs", ["position", "status", "op", "dtype", "revision"])
    op.create_index("jobs_by_status", "jobs", ["status", "position", "op", "dtype", "revision"])
    op.create_index("jobs_by_revision", "jobs", ["revision", "position"])
    op.create_index("jobs_by_case", "jobs", ["case_key", "position", "status"])
    op.create_index("jobs_by_suite", "jobs", ["suite_id", "status", "position"])
    op.create_table(
        "documents",
        _job_id(),
        sa.Column("result", sa.Text, nullable=False),
        sa.Column("request", sa.Text, nullable=False),
    )
    op.create_table(
        "labels",
        sa.Column("name", sa.String(100), primary_key=True),
        sa.Column("position", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("value", sa.String(1000), nullable=False),
    )
    op.create_index("labels_by_value", "labels", ["name", "value", "position"])
    op.create_table("reproducers", _job_id(), sa.Column("archive", sa.LargeBinary, nullable=False))
    op.create_table(
        "idempotency_keys",
        sa.Column("key", sa.String(255), primary_key=True),
        sa.Column("digest", sa.String(64), nullable=False),
        sa.Column("target", sa.String(32), nullable=False),
    )
    clock = op.create_table("clock", sa.Column("tick", sa.BigInteger, nullable=False))
    op.bulk_insert(clock, [{"tick": 0}])
    op.create_table(
        "tokens",
        sa.Column("name", sa.String(100), primary_key=True),
        sa.Column("digest", sa.String(64), nullable=False),
        sa.Column("read_only", sa.Boolean, nullable=False),
        sa.Column("created_s", sa.BigInteger, nullable=False),
        sa.Column("revoked", sa.Boolean, nullable=False),
    )
    op.create_table("job_uploads", _job_id(), sa.Column("upload", sa.String(200), primary_key=True))
    _create_fleet_tables()


def _create_fleet_tables() -> None:
    op.create_table(
        "files",
        sa.Column("key", sa.String(255), primary_key=True),
        sa.Column("parts", sa.Integer, nullable=False),
        sa.Column("used_s", sa.BigInteger, nullable=False),
    )
    op.create_table(
        "file_parts",
        sa.Column("file", sa.String(255), sa.ForeignKey("files.key", ondelete="CASCADE"), primary_key=True),
        sa.Column("number", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("content", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "builds",
        sa.Column("id", sa.String(32), primary_key=True),
        sa.Column("created_s", sa.BigInteger, nullable=False),
        sa.Column("request", sa.Text, nullable=False),
        sa.Column("result", sa.Text),
    )
    op.create_table(
        "offers",
        sa.Column("worker", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("version", sa.String(100), nullable=False),
        sa.Column("member", sa.Text),
    )
    op.create_table("api_version", sa.Column("version", sa.String(100), nullable=False))
