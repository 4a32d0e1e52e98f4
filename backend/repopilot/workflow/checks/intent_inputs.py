"""What holding a change against its issue needs: the issue's text, and a model that the user chose."""

from dataclasses import dataclass
from pathlib import Path

from repopilot.domain.errors import NextStep, Refusal, about_field
from repopilot.domain.model import ModelChoice, Reply
from repopilot.domain.monitor import Monitor
from repopilot.llm.choice import diagnose, open_provider
from repopilot.llm.profiles import Profile
from repopilot.llm.provider import Provider, Request
from repopilot.settings import Settings, SettingsSource
from repopilot.source.git import Git
from repopilot.workflow.checks.pull_requests import description_of, is_address_of_pull_request
from repopilot.workflow.checks.request import CheckRequest
from repopilot.workflow.health import resolve_model
from repopilot.workflow.issues import issue_text


class CountedModel:
    """A provider that counts what it costs, and tells the user before any code leaves the machine."""

    def __init__(self, provider: Provider) -> None:
        self._provider = provider
        self.replies: list[Reply] = []

    @property
    def choice(self) -> ModelChoice:
        return self._provider.choice

    @property
    def profile(self) -> Profile:
        return self._provider.profile

    def complete(self, request: Request, monitor: Monitor) -> Reply:
        if self.choice.hosted and not self.replies:
            monitor.notice(
                f"Sending the issue, the change and parts of your code off this machine, to {self.choice.model} "
                f"({self.choice.provider})."
            )
        reply = self._provider.complete(request, monitor)
        self.replies.append(reply)
        return reply


@dataclass(frozen=True)
class IntentInputs:
    issue: str
    model: CountedModel


def intent_inputs(root: Path, request: CheckRequest, source: SettingsSource, stand_in: Provider | None) -> IntentInputs:
    """Open the model and read the issue, so that whatever is wrong with either shows before any test has run."""
    settings = source.load(root)
    # Under any other setting, a check refuses an environment that runs in `local`.
    if settings.sandbox == "local":
        raise _no_isolation_error(root, request)
    provider = stand_in or _chosen_provider(root, request, source)
    return IntentInputs(_issue(root, request, settings), CountedModel(provider))


def _no_isolation_error(root: Path, request: CheckRequest) -> Refusal:
    without_issue = request.again("Or check without the issue", root, issue=None)
    return Refusal(
        "With an issue, a check runs a model's tests that nobody has read, so it never uses the local sandbox. "
        "Use Docker or bubblewrap.",
        steps=[without_issue],
        cause="no_sandbox",
    )


def _chosen_provider(root: Path, request: CheckRequest, source: SettingsSource) -> Provider:
    flags = {}
    if request.provider:
        flags["provider"] = request.provider
    if request.model:
        flags["llm_model"] = request.model
    settings = source.load(root, **flags)
    # Left to itself, `auto` takes whichever model it finds, and nobody has chosen that one.
    is_chosen = settings.provider != "auto" or settings.llm_model or settings.llm_base_url
    choice = resolve_model(source, root, flags) if is_chosen else None
    if choice is None or choice.provider == "none":
        steps = [
            request.again("Choose one for this check", root, provider=None, asks="provider"),
            NextStep("Or choose one for good", "config set", {"key": "provider"}, asks="value"),
        ]
        raise Refusal("A check with an issue needs a model, and none is chosen.", steps=steps, cause="no_model")
    settings = source.load(root, **flags | {"provider": choice.provider})
    problem = diagnose(choice, settings)
    if problem:
        raise Refusal(problem.message, steps=problem.steps, cause=problem.cause)
    return open_provider(choice, settings)


@about_field("issue")
def _issue(root: Path, request: CheckRequest, settings: Settings) -> str:
    if not isinstance(request.issue, str):
        assert request.pr, "a request for the pull request's own issue names one"
        return description_of(request.pr, Git.at(root), settings)
    if is_address_of_pull_request(request.issue, settings):
        return description_of(request.issue, None, settings)
    return issue_text(request.issue, settings)
