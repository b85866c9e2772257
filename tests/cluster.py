"""A real PostgreSQL, APIs and workers on loopback, for the tests and the soak script."""

import contextlib
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import uuid
from pathlib import Path

import psycopg

from tests.support import KVERIFY, Server, descendants, eventually, is_running
from tests.system import postgres_folder

BINARIES = postgres_folder()
# It refuses to run as root.
_USER = {"user": "postgres", "group": "postgres", "extra_groups": []} if os.geteuid() == 0 else {}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def signal_tree(pid, how):
    """A process and all below it, as when a whole machine dies or freezes."""
    tree = [pid, *descendants(pid)]
    for each in tree:
        with contextlib.suppress(ProcessLookupError):
            os.kill(each, how)
    return tree


class Postgres:
    def __init__(self, parent=None):
        self.folder = Path(tempfile.mkdtemp(prefix="kverify-pg-", dir=parent))
        self.port = free_port()
        if _USER:
            shutil.chown(self.folder, "postgres")
        command = [BINARIES / "initdb", "-D", self.folder, "-U", "kverify", "-A", "trust", "-E", "UTF8", "--no-sync"]
        subprocess.run(command, check=True, capture_output=True, cwd="/", **_USER)
        self.start()

    def url(self, database="postgres"):
        return f"postgresql://kverify@127.0.0.1:{self.port}/{database}"

    def start(self):
        command = [BINARIES / "postgres", "-D", self.folder, "-p", str(self.port), "-h", "127.0.0.1", "-k", ""]
        self.process = subprocess.Popen(command, stderr=subprocess.DEVNULL, cwd="/", **_USER)
        eventually(self._answers)

    def _answers(self):
        assert self.process.poll() is None, "PostgreSQL ended as it started"
        with contextlib.suppress(psycopg.OperationalError):
            return sql(self.url(), "SELECT 1")

    def kill(self):
        self.process.send_signal(signal.SIGSTOP)  # so that it forks no more
        tree = signal_tree(self.process.pid, signal.SIGKILL)
        self.process.wait()
        eventually(lambda: not any(map(is_running, tree)))

    def new_database(self):
        name = f"test_{uuid.uuid4().hex}"
        sql(self.url(), f"CREATE DATABASE {name}")
        return self.url(name)

    def close(self):
        self.process.send_signal(signal.SIGQUIT)
        self.process.wait()
        shutil.rmtree(self.folder)


def sql(url, query, *values):
    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(query, values or None)
        return cursor.fetchall() if cursor.description else None


class Fleet(contextlib.ExitStack):
    """Each process has a data directory of its own, as on a machine of its own."""

    def __init__(self, url, folder, **settings):
        super().__init__()
        self.url, self.folder = url, folder
        self.env = {f"KVERIFY_{name.upper()}": str(value) for name, value in (settings | {"database_url": url}).items()}

    def _machine(self):
        data_dir = Path(tempfile.mkdtemp(dir=self.folder))
        return data_dir, self.enter_context(data_dir.with_suffix(".log").open("w"))

    def api(self, *arguments):
        data_dir, log = self._machine()
        env = self.env | {"KVERIFY_CC": "no-compiler-here", "KVERIFY_CXX": "no-compiler-here"}
        server = Server(data_dir, *arguments, env=env, stderr=log)
        self.push(server)
        return server

    def worker(self, slots=1, env=None):
        data_dir, log = self._machine()
        command = [KVERIFY, "worker", "--workers", str(slots), "--data-dir", data_dir]
        process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, env=os.environ | self.env | (env or {}))
        process.data_dir, process.log = data_dir, Path(log.name)
        self.callback(self._end, process)
        assert b"ready" in process.stdout.readline(), process.log.read_text()
        return process

    @staticmethod
    def _end(process):
        if process.poll() is None:
            signal_tree(process.pid, signal.SIGCONT)
            process.terminate()
        process.communicate(timeout=60)

    @contextlib.contextmanager
    def full_disk(self):
        """PostgreSQL refuses every job and verdict with its own error for that. No disk is really filled."""
        sql(self.url, "CREATE FUNCTION no_room() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE disk_full; END $$")
        # One table in a transaction, or its locks could deadlock with the service's.
        writes = {"procrastinate_jobs": "INSERT", "documents": "INSERT OR UPDATE"}
        for table, write in writes.items():
            sql(self.url, f"CREATE TRIGGER no_room BEFORE {write} ON {table} EXECUTE FUNCTION no_room()")
        yield
        for table in writes:
            sql(self.url, f"DROP TRIGGER no_room ON {table}")
        sql(self.url, "DROP FUNCTION no_room")

    def count_verdicts(self):
        """From now on the database itself notes each time that a job is given a verdict."""
        sql(
            self.url,
            """CREATE TABLE verdicts (job text);
            CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql
                AS $$ BEGIN INSERT INTO verdicts VALUES (NEW.id); RETURN NEW; END $$;
            CREATE TRIGGER note AFTER UPDATE ON jobs FOR EACH ROW
                WHEN (NEW.status NOT IN ('queued', 'running')) EXECUTE FUNCTION note()""",
        )

    def verdicts(self):
        return dict(sql(self.url, "SELECT job, count(*) FROM verdicts GROUP BY job"))
