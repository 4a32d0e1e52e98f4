"""Following a run from the command line: to its next stop or, on a terminal, through both gates."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import typer

from repopilot.cli.choices import offer_to_build
from repopilot.cli.editing import edited_diff, edited_text
from repopilot.cli.invocation import Invocation
from repopilot.cli.run_display import at_this_stop, export_summary, next_steps
from repopilot.domain.errors import NextStep, RepoPilotError
from repopilot.workflow.service import Job, Service
from repopilot.workflow.steering import UNSTEERED, Steering
from repopilot.workflow.views import RunView

Choice = tuple[str, Callable[[RunView], Job | None]]


class Review:
    def __init__(self, call: Invocation, run: str | None = None) -> None:
        self.call = call
        self.service = Service(call.source)
        if run is not None:
            call.subject = lambda: self.service.view(run)

    def follow(self, job: Job) -> RunView:
        view = self.drive(job)
        if view.problem and view.problem.cause == "no_environment" and offer_to_build(self.call, view.problem):
            view = self.drive(self.service.resume(view.id))
        while self.call.interactive and self._needs_a_choice(view):
            if view.reason:
                self.call.say(view.reason)
            chosen = self._ask(view)
            if chosen is None:
                view = self.service.view(view.id)
                break
            view = self.drive(chosen)
        self.conclude(view)
        return view

    def drive(self, job: Job) -> RunView:
        self.call.subject = lambda: self.service.view(job.run_id)
        view = job.run(self.call.monitor)
        if self.call.as_json:
            for fallback in view.fallbacks if view.pending else ():
                self.call.monitor.notice(fallback)
        else:
            self.call.say(*at_this_stop(view))
        return view

    def approve_both(self, job: Job, by: str | None = None) -> RunView:
        """It stops where a model proposes what only a person may grant: to excuse a test, or to leave their scope."""
        first = view = self.drive(job)
        while view.pending and not _asks_for_more(view, first):
            self.call.monitor.notice(f"The {view.pending.gate} is approved automatically.")
            view = self.drive(self.service.approve(view.id, view.pending.hash, by=by, automatic=True))
        return view

    def conclude(self, view: RunView, *, must_export: bool = False) -> None:
        if view.status == "failed" or view.paused_for == "fault" or (must_export and view.status != "approved"):
            why = view.reason or "A model proposes to excuse a test or to widen your scope, so read the plan."
            self.call.fail(f"Run {view.id} is {view.status}. {why}")
        if view.status == "approved":
            self.export(view)
        else:
            self.call.emit(view, *next_steps(view))

    def export(self, view: RunView, out: Path | None = None, *, mbox: bool = False) -> None:
        export = self.service.export(view.id, out, mbox=mbox)
        if export.drift:
            self.call.monitor.notice(f"{', '.join(export.drift)} changed after the snapshot; the patch may not apply.")
        self.call.emit(dict(view) | dict(export), *export_summary(view, export))

    def _needs_a_choice(self, view: RunView) -> bool:
        return view.status in ("waiting", "failed") or view.paused_for in ("held_diff", "pasted_diff")

    def _ask(self, view: RunView) -> Job | None:
        """Asks until a choice is taken. None means that the reviewer has left or rejected the run."""
        choices = self._choices(view)
        menu = "  ".join(f"[{key}] {label}" for key, (label, _) in choices.items())
        while True:
            key = typer.prompt(f"\n{menu}\n", prompt_suffix="> ").strip().lower()
            key = next((short for short, (label, _) in choices.items() if label == key), key)
            try:
                if key in choices:
                    return choices[key][1](view)
            except RepoPilotError as error:
                self.call.say(str(error))
                if error.cause == "conflict":  # The run has moved on, so what this menu offers is out of date.
                    return None

    def _choices(self, view: RunView) -> dict[str, Choice]:
        service, choices = self.service, dict[str, Choice]()
        if pending := view.pending:
            choices["a"] = ("approve", lambda view: service.approve(view.id, pending.hash))
        if view.paused_for == "held_diff" and (held := view.latest):
            choices["t"] = ("test it", lambda view: service.resume(view.id, diff_sha256=held.diff.sha256))
        if view.latest and view.latest.rivals:
            choices["v"] = ("take a rival", self._take_rival)
        for key, step in enumerate(view.suggestions, 1):
            choices[str(key)] = (step.label.lower(), partial(self._follow_step, step))
        if view.model.provider != "none":
            choices["f"] = ("give feedback", lambda view: self._revise(view, feedback=typer.prompt("Feedback")))
        choices["i"] = ("add a file", self._add_file)
        if view.plan:
            choices["e"] = ("edit the code", self._edit_code)
        if view.plan and view.plan.checks.reproduction:
            choices["p"] = ("edit the reproduction", self._edit_reproduction)
            choices["n"] = ("drop it", lambda view: self._revise(view, Steering(no_test=True)))
        return choices | {"r": ("reject", self._reject), "q": ("decide later", lambda _: None)}

    def _revise(self, view: RunView, steering: Steering = UNSTEERED, feedback: str = "") -> Job:
        return self.service.revise(view.id, steering, feedback=feedback, seen=view.state, monitor=self.call.monitor)

    def _follow_step(self, step: NextStep, view: RunView) -> Job:
        arguments: dict[str, Any] = {name: value for name, value in step.arguments.items() if name != "run"}
        feedback = arguments.pop("feedback", "")
        return self._revise(view, Steering(**arguments), feedback)

    def _take_rival(self, view: RunView) -> Job:
        return self._revise(view, Steering(rival=typer.prompt("Its number", type=int)))

    def _add_file(self, view: RunView) -> Job:
        return self._revise(view, Steering(files=(*(view.plan.files if view.plan else ()), typer.prompt("Path"))))

    def _edit_code(self, view: RunView) -> Job:
        return self._revise(view, Steering(patch=edited_diff(self.service.context(view.id))))

    def _edit_reproduction(self, view: RunView) -> Job:
        assert view.plan and view.plan.checks.reproduction
        return self._revise(view, Steering(test=edited_text(view.plan.checks.reproduction.source)))

    def _reject(self, view: RunView) -> None:
        self.service.reject(view.id, typer.prompt("Why (optional)", default="", show_default=False), seen=view.state)


def _asks_for_more(view: RunView, first: RunView) -> bool:
    assert view.plan and first.plan
    widens = bool(view.scope) and view.plan.files != first.plan.files
    return widens or view.plan.checks.expect_change != first.plan.checks.expect_change
