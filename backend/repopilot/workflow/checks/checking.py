"""A check, from the command to its verdict.

`repopilot check` (cli/check.py), the HTTP API and the MCP server each make a `CheckRequest` and call `Service.check`,
or the `run_check` behind it (service_parts/checks.py). That takes five steps, of which `check_change` is the last four:

1. Read the change as two trees: the base, and the head that has the change (reading.py, sides.py).
   If the very same check was made before, its result is the answer (reuse.py).
2. Refuse what must not run or be published (consent.py, receipts/privacy.py).
3. Find or build the environment that each side's tests run in (environments.py).
4. Have the judge run the tests on both sides, decide the verdict and weigh its proof (judge/judge.py). Given an
   issue, a model then tests the change against that, which adds only findings (intent.py).
5. Sign a receipt, write the reports, and store them (receipts/, reports/, stored.py).

Only step 4 decides the verdict. What steps 1 and 3 cannot provide, such as a file that git stores encrypted, they hand
to the judge as a `Gap`. The command then takes its exit code from `CheckResult.passes`.
"""

import time
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

from repopilot.diffs.changes import changed_files
from repopilot.diffs.writing import tree_diff
from repopilot.domain.monitor import SILENT, Monitor
from repopilot.domain.plan import Checks
from repopilot.domain.report import TestReport
from repopilot.domain.wording import listed
from repopilot.environments.catalog import ProjectLocation
from repopilot.judge.judge import Change, judge_for_reuse
from repopilot.judge.policy import CHECK
from repopilot.llm.provider import Provider
from repopilot.receipts.privacy import refuse_credentials
from repopilot.receipts.receipt import GENERATOR, CheckReceipt
from repopilot.receipts.signing import signer
from repopilot.reports.annotations import sarif
from repopilot.reports.assessment import assess
from repopilot.reports.check_report import markdown
from repopilot.reports.check_result import RESULT_FILE, SARIF_FILE, TESTS_FILE, CheckResult
from repopilot.reports.export import signed_files, write_files
from repopilot.reports.old_beside_new import TestEdits
from repopilot.runner.cold import PytestRunner
from repopilot.runner.scrubbing import Scrubber
from repopilot.sandbox.choice import fallback_notice
from repopilot.settings import Settings
from repopilot.source.paths import is_secret
from repopilot.workflow.checks.consent import require_consent
from repopilot.workflow.checks.environments import SideEnvironments, side_environments
from repopilot.workflow.checks.intent_inputs import intent_inputs
from repopilot.workflow.checks.reading import ReadChange
from repopilot.workflow.checks.reuse import keep_for_reuse
from repopilot.workflow.checks.sides import Sides
from repopilot.workflow.checks.stored import StoredChecks


def check_change(read: ReadChange, monitor: Monitor = SILENT, provider: Provider | None = None) -> CheckResult:
    """Judge a change that has been read, store the check, and write its files.

    Every verdict is returned, `failed` too. An exception means that the change could not be judged at all.
    `provider` stands in for the model that the settings name.
    """
    store, settings, request, sides = read.store, read.settings, read.request, read.sides
    root, check_id, directory = read.root, read.id, read.directory
    location = ProjectLocation(root, read.member)
    stored_checks = StoredChecks(store)
    began_at = datetime.now(UTC)  # By its end, a slow check of an older commit could be listed as the newest.
    fingerprint = signer(store, settings)  # A bad signing key must show before the tests have taken their time.
    issue = intent_inputs(root, request, read.source, provider) if request.issue else None
    diff = tree_diff(sides.base, sides.head)

    # 2. Refuse what must not run or be published, before any of the change runs.
    refuse_credentials(settings, diff, of_check=True)
    if read.out:
        write_files({}, directory)  # Makes the folder, or says that it cannot.
    require_consent(root / location.member, sides, request, settings)

    # 3. Find each side's environment.
    with side_environments(location, sides, request, settings, store, monitor) as environments:
        # 4. Test both sides. The report holds the verdict.
        change = _change_to_judge(read, environments)
        report, is_settled = judge_for_reuse(change, CHECK, monitor)
        intent = None
        if issue:
            from repopilot.workflow.checks.intent import IssueCheck  # It loads the index and the prompts.

            intent = IssueCheck(issue, sides, environments, report, root, settings, store, monitor).run()

    # 5. Sign, report and store.
    receipt = _receipt_of(report, sides, request.checks, environments, root, settings)
    if intent:
        receipt = intent.added_to(receipt)
    result = result_of(check_id, receipt, sides, directory, fingerprint)
    files = signed_files(receipt, diff, markdown(result).encode(), store, settings)
    files[SARIF_FILE] = sarif(result).encode()
    files[RESULT_FILE] = result.model_dump_json(indent=2).encode()
    if intent and intent.tests_patch:
        files[TESTS_FILE] = intent.tests_patch
    repository = store.repositories.register(root / location.member)
    stored_checks.add(result, files, repository.name, began_at, repository.id)
    (directory / TESTS_FILE).unlink(missing_ok=True)  # An earlier check's would pass for this one's.
    write_files(files, directory)
    keep_for_reuse(read, files, (environments.base, environments.head), is_settled=is_settled)
    return result


def _change_to_judge(read: ReadChange, environments: SideEnvironments) -> Change:
    """Gather what the judge needs: both trees, a test runner for each environment, and the gaps found so far."""
    store, settings, request, sides = read.store, read.settings, read.request, read.sides
    base_runner = None
    if environments.differ:
        base_runner = PytestRunner(store, environments.base, settings, fresh=request.fresh)
    return Change(
        base=sides.base,
        head=sides.head,
        checks=request.checks,
        runner=PytestRunner(store, environments.head, settings, fresh=request.fresh),
        base_runner=base_runner,
        gaps=(*sides.gaps, *environments.gaps),
        build_failure=environments.build_failure,
        seconds_spent=time.monotonic() - read.began,
    )


def _receipt_of(
    report: TestReport, sides: Sides, checks: Checks, environments: SideEnvironments, root: Path, settings: Settings
) -> CheckReceipt:
    """Make the record that is signed: what was compared, where it ran, and what the judge found."""
    scrub = Scrubber(settings, root)
    changed_paths = sides.base.changed_paths(sides.head)
    return CheckReceipt(
        generator=GENERATOR,
        repository=root.name,
        approved_by="nobody",
        change=sides.change,
        snapshot=sides.base.snapshot,
        changed={path: sides.head.files.get(path) for path in changed_paths},
        checks=checks,
        environment=environments.head.description,
        base_environment=environments.base.description if environments.differ else None,
        tests=report,
        fallbacks=tuple(scrub(caveat) for caveat in _caveats(sides, environments)),
    )


def _caveats(sides: Sides, environments: SideEnvironments) -> Iterator[str]:
    """Yield what a reader should know of how the check ran. Unlike a gap, a caveat has no bearing on the verdict."""
    if environments.differ:
        yield "The change alters what the environment is built from, so each side ran in its own."
    if environments.head.sandbox == "local":
        yield fallback_notice("local") or ""
    said_by_gaps = {gap.message for gap in environments.gaps}
    for notice in environments.head.notices:
        if notice not in said_by_gaps:
            yield notice
    changed_paths = sides.base.changed_paths(sides.head)
    secrets_files = [path for path in changed_paths if is_secret(path) and path in sides.head.files]
    if secrets_files:
        yield f"The change holds {listed(secrets_files)}, which may be secret. Read fix.patch before you share it."


def result_of(check_id: str, receipt: CheckReceipt, sides: Sides, directory: Path, fingerprint: str) -> CheckResult:
    """Arrange a check's receipt as the result that every interface shows."""
    report = receipt.tests
    assessment = assess(report, TestEdits(sides.base, sides.head, report))
    notices = dict.fromkeys((*report.notices, *receipt.fallbacks))
    assessment = assessment.replace(notices=tuple(notices))
    if receipt.change.untested_merge_warning:
        assessment = assessment.replace(summary=f"{report.summary} {receipt.change.untested_merge_warning}")
    return CheckResult(
        **dict(assessment),
        format=1,
        id=check_id,
        change=receipt.change,
        prefix=receipt.snapshot.prefix,
        files=changed_files(sides.base, sides.head),
        python=receipt.environment.python,
        sandbox=receipt.environment.sandbox,
        directory=directory,
        signer=fingerprint,
        asked=receipt.asked,
        issue=receipt.issue,
    )
