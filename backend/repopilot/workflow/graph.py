"""The repair as a LangGraph graph.

    snapshot → retrieve → plan → [GATE 1] → patch → test → [GATE 2] → export
        ↑─────────── revise ────────┘         ↑ critic ┘

Our tables are the truth and every step reads them first, so a checkpoint that lags, or is lost, costs nothing.
"""

import sqlite3
from collections.abc import Callable
from contextlib import closing
from typing import Any, TypedDict

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import END, START, StateGraph
from langgraph.types import interrupt
from langsmith import tracing_context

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
    record = work.record
    thread: RunnableConfig = {"configurable": {"thread_id": record.id}}
    database = sqlite3.connect(record.store.folder("checkpoints") / f"{record.id}.db", check_same_thread=False)
    with closing(database), tracing_context(enabled=False):
        graph = build(work).compile(checkpointer=SqliteSaver(database))
        saved = graph.get_state(thread)
        # After a revision or a reviewer's diff the checkpoint is behind the tables, so the run enters at the top.
        is_current = saved.next not in ((), ("reviewer",)) and saved.values == _state(work)
        graph.invoke(None if is_current else _state(work), thread, durability="sync")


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
