"""The change that the finders look at, with what more than one of them needs to know of it."""

import re
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from functools import cached_property

from repopilot.domain.monitor import Monitor
from repopilot.domain.proof import LintFinding
from repopilot.domain.report import TestReport
from repopilot.judge.edits import Edits
from repopilot.judge.strength.change import SourceChange, source_changes
from repopilot.judge.strength.tools import ToolCommand, ToolOutput, run_tools
from repopilot.runner.cold import PytestRunner
from repopilot.runner.deadline import Deadline
from repopilot.runner.reach import Reach
from repopilot.source.imports import SOURCE_ROOTS, module_names
from repopilot.source.paths import is_secret, is_test
from repopilot.source.tree import Tree

TOOL = "repopilot"
SNIPPET_SECONDS = 60
"""For all the snippets of one finder on one side."""

_NOT_SHIPPED = re.compile(
    r"(setup|noxfile|manage|tasks|fabfile|hatch_build)\.py$"
    r"|(docs?|examples?|samples?|bench(marks?)?|scripts?|tools?|bin|ci|\.\w+)/"
)
_PROSE = re.compile(r"\.(md|rst|adoc)$|(^|/)(docs?/.*\.txt|(README|CHANGE|NEWS|HISTORY)[^/]*(?<!\.py))$", re.IGNORECASE)
_LARGEST_PROSE_BYTES = 1_000_000


def finding(code: str, path: str, line: int, message: str, shown_by: str) -> LintFinding:
    return LintFinding(tool=TOOL, code=code, path=path, line=line, message=message, input=shown_by)


@dataclass(frozen=True)
class Subject:
    base: Tree
    head: Tree
    report: TestReport
    reach: Reach
    runner: PytestRunner
    base_runner: PytestRunner
    monitor: Monitor
    deadline: Deadline | None = None
    """The end of the test budget, if there is one."""
    weighing: Future[TestReport] | None = None
    """The report with its proof, where that is measured while the finders look."""

    def weighed_report(self) -> TestReport:
        """Give the report with its proof, and wait for that if need be."""
        return self.weighing.result() if self.weighing else self.report

    def time_for(self, seconds: float) -> float:
        """Cut a step's time to what the test budget has left, or raise `TimeoutError` if that is nothing."""
        if self.deadline is None:
            return seconds
        if not self.deadline.left:
            raise TimeoutError("the test budget ran out")
        return min(seconds, self.deadline.left)

    @cached_property
    def changed_paths(self) -> list[str]:
        return [path for path in self.base.changed_paths(self.head) if not is_secret(path)]

    @cached_property
    def edits(self) -> Edits:
        return Edits(self.base, self.head, self.report.after.outcomes)

    @cached_property
    def shipped_paths(self) -> list[str]:
        """The changed Python modules that users import, deleted ones included."""
        return [path for path in self.edits.source_paths if self.is_shipped(path)]

    @cached_property
    def changes(self) -> list[SourceChange]:
        """The shipped modules that the head has, and whose code changes."""
        changes = source_changes(self.base, self.head, self.shipped_paths)
        return [change for change in changes if change.new and change.module and change.changes_code]

    @property
    def project_folder(self) -> str:
        """Where the project's packaging files lie, as a prefix of paths."""
        folder = self.runner.environment.recipe.folder.strip("/")
        return f"{folder}/" if folder else ""

    def is_shipped(self, path: str) -> bool:
        inner = path.removeprefix(self.project_folder)
        if not path.endswith(".py") or is_test(path) or is_secret(path) or _NOT_SHIPPED.match(inner):
            return False
        marker = f"{path.rpartition('/')[0]}/__init__.py"
        is_in_package = marker in self.base.files or marker in self.head.files
        if is_in_package or inner.partition("/")[0] in SOURCE_ROOTS:
            return True
        # A lone file may as well be a script, unless the tests use it.
        return bool(self.reach.tests_using(path))

    def module_name(self, path: str) -> str:
        """Give the name by which users import a module of the base."""
        names = module_names(path, self.base.files)
        inner = path.removeprefix(self.project_folder)
        if not names:
            return ""
        # Under `src/`, the name starts there even where the outermost folder is a namespace package.
        has_source_root = inner == path and inner.partition("/")[0] in SOURCE_ROOTS
        return max(names, key=len) if has_source_root else names[0]

    def added_text(self, path: str) -> str:
        """Give the lines of a file that the base lacks, with an empty line for each of the others."""
        old = set((self.base.get(path) or b"").splitlines())
        lines = []
        for line in (self.head.get(path) or b"").splitlines():
            lines.append(b"" if line in old else line)
        return b"\n".join(lines).decode(errors="replace")

    @cached_property
    def announcements(self) -> list[str]:
        """The paragraphs and list items that the change adds to the documentation and the changelog."""
        paragraphs = []
        for path in self.changed_paths:
            if _PROSE.search(path):
                paragraphs += re.split(r"\n\s*\n|\n\s*[-*] ", self.added_text(path))
        return [paragraph for paragraph in paragraphs if paragraph.strip()]

    @cached_property
    def old_documentation(self) -> str:
        texts = []
        for path, entry in self.base.files.items():
            if _PROSE.search(path) and entry.size < _LARGEST_PROSE_BYTES and not is_secret(path):
                texts.append(self.base.read(path).decode(errors="replace"))
        return "\n".join(texts)

    def run_on_head(self, snippets: Sequence[str]) -> list[ToolOutput]:
        return self._run(self.runner, self.head, snippets)

    def newly_failing(self, snippets: Sequence[str]) -> dict[str, str]:
        """Run snippets of Python in the sandbox, and give the error of each that fails on the head alone."""
        errors = self.errors_on_head(snippets)
        on_base = self._run(self.base_runner, self.base, list(errors))
        passes = {snippet for snippet, output in zip(errors, on_base, strict=True) if not output.exit_code}
        return {snippet: error for snippet, error in errors.items() if snippet in passes}

    def errors_on_head(self, snippets: Sequence[str]) -> dict[str, str]:
        """Run snippets of Python in the sandbox, and give the last line that each failing one printed."""
        errors = {}
        for snippet, output in zip(snippets, self.run_on_head(snippets), strict=True):
            if output.exit_code == 1:
                errors[snippet] = output.text.strip().rpartition("\n")[2]
        return errors

    def _run(self, runner: PytestRunner, tree: Tree, snippets: Sequence[str]) -> list[ToolOutput]:
        if not snippets:
            return []
        commands = [ToolCommand(["python", "-"], snippet.encode()) for snippet in snippets]
        outputs = run_tools(runner, tree, commands, self.time_for(SNIPPET_SECONDS), self.monitor, self.project_folder)
        ended = [output for output in outputs if output]
        if len(ended) < len(outputs):
            raise TimeoutError("importing the project took too long")
        return ended


def mentions(text: str, name: str) -> bool:
    return re.search(rf"(?<!\w){re.escape(name)}(?!\w)", text) is not None
