import contextlib

from sqlalchemy import text

from app.dispatch.fleet import queue
from app.dispatch.fleet.ledger import Ledger
from app.dispatch.fleet.queue import Work
from app.store.database import open_postgresql
from app.store.jobs import JobStore
from tests.cluster import sql

ROWS_SCANNED = text("SELECT seq_tup_read FROM pg_stat_xact_user_tables WHERE relname = 'procrastinate_jobs'")


def test_a_suite_that_meets_plans_made_for_an_empty_queue_is_not_scanned_for_each_case(postgres):
    url, cases = postgres.new_database(), 1000
    with contextlib.closing(JobStore(open_postgresql(url, 60))) as store:
        with store.engine.begin() as connection:
            queue.install(connection)
        ((worker,),) = sql(url, "INSERT INTO procrastinate_workers DEFAULT VALUES RETURNING id")
        sql(url, "VACUUM ANALYZE")
        for _ in range(12):  # until the plans are cached
            with store.engine.begin() as connection:
                queue.add(connection, [Work("verify", "single", "c@cpu")])
                queue.finish(connection, queue.take(connection, ["c@cpu"], worker))
        works = [Work("verify", str(place), "c@cpu", priority=-place) for place in range(1, cases + 1)]
        with Ledger(store).transaction(cases) as connection:
            queue.add(connection, works)
            assert connection.scalar(ROWS_SCANNED) < 100 * cases
        with store.engine.begin() as connection:
            assert queue.take(connection, ["c@cpu"], worker).work == works[0]
            assert connection.scalar(ROWS_SCANNED) < 100 * cases
