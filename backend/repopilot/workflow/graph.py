"""The repair as a LangGraph graph.

    snapshot → retrieve → plan → [GATE 1] → patch → test → [GATE 2] → export
        ↑─────────── revise ────────┘         ↑ critic ┘

Our tables are the truth and every step reads them first, so a checkpoint that lags, or is lost, costs nothing.
"""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, TypedDict

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import END, START, StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import interrupt
from langsmith import tracing_context

from repopilot.domain.errors import Fault
from repopilot.domain.run import Gate, Stage
from repopilot.workflow import attempts, planning
from repopilot.workflow.work import Work


class State(TypedDict):
    revision: int
    attempts: int
    plan_hash: str | None


def build(work: Work) -> StateGraph[State]:
    graph = StateGraph(State)
    graph.add_sequence(
        [
            _node(work, "snapshot", planning.examine),
            _node(work, "retrieve", planning.retrieve),
            _node(work, "plan", planning.propose),
            _node(work, "plan_gate", _gate("plan")),
            _node(work, "patch", attempts.write),
            _node(work, "test", attempts.test),
        ]
    )
    graph.add_node(*_node(work, "critic", attempts.critique))
    graph.add_node(*_node(work, "patch_gate", _gate("patch")))
    graph.add_node("reviewer", lambda _: attempts.hand_back(work))

    graph.add_edge(START, "snapshot")
    graph.add_conditional_edges(
        "test",
        lambda _: attempts.what_next(work.record),
        {"accept": "patch_gate", "retry": "critic", "reviewer": "reviewer"},
    )
    graph.add_edge("critic", "patch")
    graph.add_edge("patch_gate", END)
    return graph


def advance(work: Work) -> None:
    """Run on from the checkpoint to the next gate, or to the end."""
    file = work.record.store.folder("checkpoints") / f"{work.record.id}.db"
    thread: RunnableConfig = {"configurable": {"thread_id": work.record.id}}
    state, is_current = _state(work), False
    # Damage inside a row surfaces as any error of the deserialiser.
    with suppress(Exception), _compiled(work, file) as graph:
        saved = graph.get_state(thread)
        is_current = saved.next not in ((), ("reviewer",)) and saved.values == state
    # Damaged, or behind the tables as after a revision or a reviewer's diff: the run enters at the top.
    if not is_current:
        _discard(file)
    try:
        with _compiled(work, file) as graph:
            graph.invoke(None if is_current else state, thread, durability="sync")
    except sqlite3.Error as error:
        _discard(file)
        raise Fault(f"Cannot write the checkpoint {file}: {error}. Check that the disk has room.") from error


@contextmanager
def _compiled(work: Work, file: Path) -> Iterator[CompiledStateGraph[State]]:
    with closing(sqlite3.connect(file, check_same_thread=False)) as database, tracing_context(enabled=False):
        yield build(work).compile(checkpointer=SqliteSaver(database))


def _discard(file: Path) -> None:
    for part in file.parent.glob(f"{file.name}*"):
        part.unlink()


def _gate(gate: Gate) -> Callable[[Work], None]:
    def wait_for_approval(work: Work) -> None:
        # No resume value is ever sent: only a row that names this very hash opens the gate.
        approval, pending = work.record.approval(gate), work.record.gate_hash(gate)
        if approval is None or approval.hash != pending:
            interrupt({"gate": gate, "hash": pending})

    return wait_for_approval


def _node(work: Work, stage: Stage, step: Callable[[Work], None]) -> tuple[str, Any]:
    def node(_: State) -> State:
        work.watch.check()
        work.record.runs.update(work.record.id, stage=stage)
        step(work)
        return _state(work)

    return stage, node


def _state(work: Work) -> State:
    record = work.record
    return State(revision=record.run.revision, attempts=len(record.ledger.attempts), plan_hash=record.gate_hash("plan"))
