"""Short ways to take a run through its gates."""

from repopilot.settings import SettingsSource
from repopilot.workflow.service import Service
from repopilot.workflow.steering import Steering
from tests.scripted import CALCULATOR_FIX, CALCULATOR_ISSUE, calculator_script, patch_reply

GUARD = '    if right == 0:\n        raise ValueError("zero")\n'
BREAKING = patch_reply(("calculator.py", "    return left / right\n", GUARD + "    return left * right\n"))


def retrying_script():
    """Answers by the prompt and not by turn, since each process has its own script."""

    def patch(request):
        is_retry = any("left * right" in message.content for message in request.messages)
        return patch_reply(CALCULATOR_FIX) if is_retry else BREAKING

    return calculator_script(patch=patch)


def own_diff(last_line="    return left / right\n"):
    added = "".join(f"+{line}\n" for line in (GUARD + last_line).splitlines())
    return f"--- a/calculator.py\n+++ b/calculator.py\n@@ -2 +2,3 @@\n-    return left / right\n{added}".encode()


def service_with(provider=None):
    return Service(SettingsSource(), provider)


def start(service, root, issue=CALCULATOR_ISSUE, **steering):
    return service.start(root, issue, Steering(**steering)).run()


def approve(service, view, **options):
    return service.approve(view.id, view.pending.hash, **{"automatic": True} | options).run()


def revise(service, view, feedback="", refresh=False, **steering):
    return service.revise(view.id, Steering(**steering), feedback=feedback, refresh=refresh).run()


def verdicts(view):
    return [attempt.verdict for attempt in view.attempts]


def follow(service, step, **values):
    """Takes an advised step, with the one of `values` that it asks for."""
    arguments = dict(step.arguments) | ({step.asks: values[step.asks]} if step.asks else {})
    view = service.view(arguments.pop("run"))
    return service.resume(view.id).run() if step.command == "resume" else revise(service, view, **arguments)
