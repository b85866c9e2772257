"""A case for each own reference, a mark on replays, and an index to match parts of labels by."""

import hashlib
import json

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

_jobs = sa.table("jobs", *map(sa.column, ("id", "position", "op", "case_key", "suite_id", "replay_of", "brief")))
_documents = sa.table("documents", *map(sa.column, ("job_id", "result", "request")))
_both = _jobs.join(_documents, _documents.c.job_id == _jobs.c.id)


def upgrade() -> None:
    op.add_column("jobs", sa.Column("replay_of", sa.String(32)))
    op.create_index("labels_in_order", "labels", ["position", "name", "value"])
    connection = op.get_bind()
    # Outside a suite, only a replay has a suite's group. Any other replay looks like the same request posted again.
    alone, ungrouped = _jobs.c.suite_id.is_(None), _jobs.c.brief.contains('"suite":null,"group":null')
    own = sa.or_(_jobs.c.op.in_(["expected", "reference"]), _jobs.c.op.startswith("reference:"))
    for chosen, mend in ((~ungrouped, _mark_replay), (ungrouped & own, _give_own_case)):
        for job in connection.scalars(sa.select(_jobs.c.id).where(alone, chosen)).all():
            stored = sa.select(_jobs.c.case_key, _documents.c.request).select_from(_both).where(_jobs.c.id == job)
            mend(job, *connection.execute(stored).one())


def _mark_replay(job: str, case: str, request: str) -> None:
    """If its original was pruned, the first that is left stands for it."""
    alike = sa.select(_jobs.c.id).select_from(_both).where(_jobs.c.case_key == case, _documents.c.request == request)
    first = op.get_bind().execute(alike.order_by(_jobs.c.position).limit(1)).scalar_one()
    _change(job, case, f'"case":"{case}","replay_of":"{first}"', replay_of=first)


def _give_own_case(job: str, case: str, request: str) -> None:
    fields = json.loads(request)
    if reference := fields.get("reference"):
        standard = {"entry": "reference"} | reference | {"source": reference["source"].removeprefix("\ufeff").split()}
    else:
        standard = {"expected": fields["uploads"]["expected"]}
    key = hashlib.sha256(json.dumps([case, standard], sort_keys=True).encode()).hexdigest()[:32]
    _change(job, case, f'"case":"{key}"', case_key=key)


def _change(job: str, case: str, fields: str, **columns: str) -> None:
    """In both JSON texts, `fields` take the place of `case`. The rest stays byte for byte."""
    old = f'"case":"{case}"'
    op.execute(
        sa.update(_jobs).where(_jobs.c.id == job).values(brief=sa.func.replace(_jobs.c.brief, old, fields), **columns)
    )
    result = sa.func.replace(_documents.c.result, old, fields)
    op.execute(sa.update(_documents).where(_documents.c.job_id == job).values(result=result))
