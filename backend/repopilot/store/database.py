"""Opens repopilot.db and brings its schema up to date."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from sqlite3 import Connection as SqliteConnection

from sqlalchemy import URL, Connection, create_engine, event
from sqlalchemy.exc import DatabaseError, IntegrityError

from repopilot.domain.errors import Fault, Refusal

SCHEMA_VERSION = 2
"""The newest migration. Mirrored in SQLite's `user_version`, so that an ordinary start need not load Alembic."""


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="microseconds")


class Database:
    def __init__(self, file: Path) -> None:
        self._file = file
        self._engine = create_engine(
            URL.create("sqlite", database=str(file)),
            connect_args={"timeout": 60, "isolation_level": None},
            max_overflow=-1,
        )
        event.listen(self._engine, "connect", _configure)

    @contextmanager
    def read(self) -> Iterator[Connection]:
        """One consistent view of the tables."""
        with self._transaction("BEGIN") as connection:
            yield connection

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """All or nothing, with no other writer between its first read and its last write."""
        with self._transaction("BEGIN IMMEDIATE") as connection:
            yield connection

    def migrate(self) -> None:
        with self.read() as connection:
            version = connection.exec_driver_sql("PRAGMA user_version").scalar_one()
        if version > SCHEMA_VERSION:
            raise Refusal(f"{self._file} was written by a newer RepoPilot. Upgrade, or set another REPOPILOT_HOME.")
        if version < SCHEMA_VERSION:
            from alembic import command, config

            alembic = config.Config()
            alembic.set_main_option("script_location", "repopilot.store:migrations")
            with self.write() as connection:
                alembic.attributes["connection"] = connection
                command.upgrade(alembic, str(SCHEMA_VERSION))
                connection.exec_driver_sql(f"PRAGMA user_version = {SCHEMA_VERSION}")

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[Connection]:
        try:
            with self._engine.begin() as connection:
                connection.exec_driver_sql(begin)
                yield connection
        except IntegrityError:
            raise
        except DatabaseError as error:
            raise Fault(
                f"Cannot use the database {self._file}: {error.orig}. "
                "Check that the disk has room and the folder is writable, then try again."
            ) from error


def _configure(connection: SqliteConnection, _: object) -> None:
    connection.execute("PRAGMA journal_mode = WAL")
    connection.execute("PRAGMA foreign_keys = ON")
