"""Running pytest on a tree in an environment, with our plugin reporting."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib import resources

from pydantic import ValidationError

from repopilot.domain.environment import Environment
from repopilot.domain.frozen import canonical_json, digest_of, sha256
from repopilot.domain.monitor import Monitor
from repopilot.sandbox.workspace import open_workspace
from repopilot.settings import Settings
from repopilot.source.tree import Tree
from repopilot.store.cached import read_cached, write_cached
from repopilot.store.home import Store
from repopilot.testing.events import observe
from repopilot.testing.plugin import journal
from repopilot.testing.plugin.names import EVERYTHING
from repopilot.testing.request import PytestRequest, exists, heads_of
from repopilot.testing.results import SessionResult
from repopilot.testing.scrubbing import Scrubber

CACHE_FORMAT = 1
MAX_RESTARTS = 10
MAX_HANGS = 3

_PACKAGE = "repopilot_plugin"
_ARGUMENTS = ("-p", f"{_PACKAGE}.hooks", "-p", "no:randomly", "--rootdir=.")


@dataclass(frozen=True)
class PytestRunner:
    store: Store
    environment: Environment
    settings: Settings
    fresh: bool = False
    """Trust no earlier run of the unpatched code."""

    def run(self, tree: Tree, request: PytestRequest, monitor: Monitor) -> SessionResult:
        """One pytest process, in a copy of the tree that is then thrown away."""
        monitor.check()
        selection = request.selection
        asked = request.model_dump(mode="json") | {"heads": heads_of(selection.tests, tree)}
        files = _plugin_files() | {journal.REQUEST: canonical_json(asked)}
        paths = [f"./{path}" for path in selection.paths if exists(path, tree)]
        command = ["-m", "pytest", *_ARGUMENTS, *self.environment.recipe.test_args, *self.settings.test_args, *paths]
        with open_workspace(self.environment, _without_bytecode(tree), self.settings, self.store, files=files) as place:
            done = place.python(command, timeout=self.settings.test_timeout, monitor=monitor)
            monitor.tested(done.seconds)
            events, hangs = place.read(journal.EVENTS) or b"", place.read(journal.HANGS) or b""
            scrub = Scrubber(self.settings, place.project, tree=tree)
        return observe(events, hangs.decode(errors="replace"), done, scrub)

    def run_through(self, tree: Tree, request: PytestRequest, monitor: Monitor) -> SessionResult:
        """Every test gets its turn, even if some end the process."""
        seen = self.run(tree, request, monitor)
        return self.resume(tree, request, seen, monitor) if seen.endings else seen

    def resume(self, tree: Tree, request: PytestRequest, seen: SessionResult, monitor: Monitor) -> SessionResult:
        """Run what `seen` did not reach, starting pytest again after each crash or hang."""
        for _ in range(MAX_RESTARTS):
            remains = (seen.unreached or not seen.collected) and EVERYTHING not in seen.uncollected
            if not remains or seen.timed_out or sum(seen.state(name) == "hung" for name in seen.endings) >= MAX_HANGS:
                break
            rest = request.selection.without({*seen.results, *seen.endings}, seen.collected)
            later = self.run(tree, request.replace(selection=rest), monitor)
            ended_anew = set(later.endings) - set(seen.endings)
            seen = seen.followed_by(later)
            if not ended_anew:
                break
        return seen

    def run_cached(self, tree: Tree, request: PytestRequest, monitor: Monitor, doing: str) -> SessionResult:
        """For unpatched code, whose outcomes serve every attempt."""
        if seen := self.recall(tree, request):
            return seen
        monitor.step(doing)
        seen = self.run_through(tree, request, monitor)
        # When pytest cannot even start, the user is likely to mend the cause and try again.
        if EVERYTHING not in seen.uncollected:
            write_cached(self.store.folder("cache/tests") / self._key(tree, request), seen.model_dump_json().encode())
        return seen

    def recall(self, tree: Tree, request: PytestRequest) -> SessionResult | None:
        if not self.fresh:
            with suppress(OSError, ValidationError):
                file = self.store.folder("cache/tests") / self._key(tree, request)
                return SessionResult.model_validate_json(read_cached(file) or b"")
        return None

    def _key(self, tree: Tree, request: PytestRequest) -> str:
        settings = self.settings
        return digest_of(
            [
                CACHE_FORMAT,
                sha256(b"".join(_plugin_files().values())),
                self.environment.replace(tests=None, notices=()).digest,
                tree.files,
                request.digest,
                [settings.test_args, settings.services_command, settings.test_timeout],
                [settings.sandbox_memory_mb, settings.sandbox_processes],
                {name: value.get_secret_value() for name, value in settings.test_env.items()},
            ]
        )


@cache
def _plugin_files() -> dict[str, bytes]:
    modules = sorted(resources.files("repopilot.testing.plugin").iterdir(), key=lambda file: file.name)
    return {f"{_PACKAGE}/{file.name}": file.read_bytes() for file in modules if file.name.endswith(".py")}


def _without_bytecode(tree: Tree) -> Tree:
    """Bytecode that someone committed could be loaded in place of the source."""
    return tree.with_files(dict.fromkeys(path for path in tree.files if "__pycache__/" in path))
