import sqlite3

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from repopilot.domain.errors import Conflict, Fault, Refusal
from repopilot.domain.plan import Plan
from repopilot.store.cached import read_cached, write_cached
from repopilot.store.home import Store
from repopilot.store.tables import metadata


def test_the_migrations_build_the_declared_tables(store):
    with store.database.read() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []
        assert connection.exec_driver_sql("PRAGMA foreign_keys").scalar() == 1


def test_a_newer_database_is_refused(store):
    store.database.close()
    with sqlite3.connect(store.home / "repopilot.db") as connection:
        connection.execute("PRAGMA user_version = 999")
    with pytest.raises(Refusal, match="newer RepoPilot"):
        Store(store.home).repositories.all()


def test_a_value_comes_back_under_its_digest_unless_it_was_altered(store):
    plan = Plan(author="rules", diagnosis="é", steps=(), files=("a.py",))
    assert store.blobs.load(Plan, store.blobs.save(plan)) == plan
    store.blobs.path(plan.digest).write_bytes(plan.replace(files=("b.py",)).canonical())
    with pytest.raises(Fault, match="altered"):
        store.blobs.load(Plan, plan.digest)


def test_a_field_added_with_a_default_keeps_stored_hashes():
    class Later(Plan):
        risk: str = ""

    fields = {"author": "rules", "diagnosis": "d", "steps": (), "files": ()}
    assert Later(**fields).digest == Plan(**fields).digest != Later(**fields, risk="high").digest


def test_a_cached_file_that_was_altered_is_a_miss(tmp_path):
    write_cached(file := tmp_path / "baseline", b'{"test_a": "passed"}')
    assert read_cached(file) == b'{"test_a": "passed"}'
    file.write_bytes(file.read_bytes().replace(b"test_a", b"test_b"))
    assert read_cached(file) is None and read_cached(tmp_path / "absent") is None


def test_a_lock_has_one_holder(store):
    with store.locks.hold("job"):
        assert store.locks.is_held("job")
        with pytest.raises(Conflict, match="taken"), store.locks.hold("job", wait_seconds=0, busy="taken"):
            pass
    assert not store.locks.is_held("job")
