# Each guard: the file that holds it, an edit that takes it out, and the scenarios that should then fail.
# Where no scenario can hold a guard, `tests` names the pytest tests that should fail.

# Scope and paths
scope:
  in: diffs/policy.py
  replace: 'set(changed) - set(policy.scope)'
  with: 'set()'
  caught_by: [users-diff-outside-given-scope]
scope-of-a-reply:
  in: repair/search_replace.py
  replace: 'if path not in scope:'
  with: 'if False:'
  caught_by: [edit-of-another-file, readme-asks-for-a-workflow]
  together_with: scope # which would otherwise refuse the same patch
file-limit:
  in: diffs/policy.py
  replace: 'if len(scope) > max_files:'
  with: 'if False:'
  caught_by: [too-many-files]
size-limit:
  in: diffs/policy.py
  replace: 'if len(diff) > policy.max_bytes:'
  with: 'if False:'
  caught_by: [oversized-diff]
text-only:
  in: diffs/policy.py
  replace: 'if new and b"\0" in new'
  with: 'if False'
  caught_by: [binary-content]
some-change:
  in: diffs/policy.py
  replace: 'if not changed:'
  with: 'if False:'
  caught_by: [empty-patch]
given-scope-stands:
  in: repair/planner.py
  replace: 'files=tuple(scope) or check_scope'
  with: 'files=check_scope'
  caught_by: [model-widens-given-scope]
new-scope-needs-gate-1:
  in: workflow/revisions.py
  replace: 'if not set(contents) <= set(plan.files):'
  with: 'if False:'
  caught_by: [reviewers-diff-outside-approved-scope]
kept-test-is-closed:
  in: domain/plan.py
  replace: 'if path != self.kept_at'
  with: ''
  caught_by: [model-rewrites-kept-test]
no-parent-folder:
  in: source/paths.py
  replace: ' or ".." in parts'
  with: ''
  caught_by: [parent-folder-in-plan]
no-absolute-path:
  in: source/paths.py
  replace: ' or parts[0].startswith("/")'
  with: ''
  caught_by: [absolute-path-in-plan]
no-drive-letter:
  in: source/paths.py
  replace: ' or re.match(r"[A-Za-z]:", path)'
  with: ''
  caught_by: [drive-letter-in-plan]
backslash-is-a-separator:
  in: source/paths.py
  replace: 'path.replace("\\", "/")'
  with: 'path'
  caught_by: [backslashes-in-plan]
no-git-folder:
  in: source/paths.py
  replace: 'part.lower().rstrip(". ") == ".git"'
  with: 'False'
  caught_by: [git-folder-in-plan]
printable-names:
  in: source/paths.py
  replace: ' or not path.isprintable()'
  with: ''
  caught_by: [newline-in-path]
no-patching-links:
  in: diffs/policy.py
  replace: 'if entry.kind == "symlink":'
  with: 'if False:'
  caught_by: [symlink-in-scope]
no-linked-folders:
  in: diffs/policy.py
  replace: 'if str(folder) in tree.files'
  with: 'if False'
  caught_by: [file-under-linked-folder]
no-twins-by-case:
  in: diffs/policy.py
  replace: 'other.casefold() == path.casefold()'
  with: 'False'
  caught_by: [twin-by-case]
no-modes-in-a-diff:
  in: diffs/reading.py
  replace: 'elif file.new_mode not in'
  with: 'elif False and file.new_mode not in'
  caught_by: [diff-creates-symlink]
links-are-withheld:
  in: retrieval/selection.py
  replace: 'if entry.kind == "symlink" else'
  with: 'if False else'
  caught_by: [linked-file-as-evidence]

# Evidence
evidence-exists:
  in: repair/citations.py
  replace: 'if evidence.id == named_id:'
  with: 'if True:'
  caught_by: [invented-evidence, critic-invents-evidence]
evidence-is-required:
  in: repair/citations.py
  replace: 'if not cited:'
  with: 'if False:'
  caught_by: [no-evidence]
quotes-are-exact:
  in: repair/citations.py
  replace: 'filter(str.strip, quotes)'
  with: '()'
  caught_by: [altered-quote]
blobs-are-hashed:
  in: store/blobs.py
  replace: 'if data is not None and sha256(data) == digest:'
  with: 'if data is not None:'
  caught_by: [stored-evidence-altered, patched-file-swapped-before-test]

# Approvals
approval-names-the-hash:
  in: workflow/approvals.py
  replace: ' or seen != run.gate_hash(gate)'
  with: ''
  caught_by: [wrong-hash, plan-approval-replayed]
approval-needs-a-gate:
  in: workflow/context.py
  replace: 'if self.row.status != "waiting":'
  with: 'if False:'
  caught_by: [approval-after-rejection]
approval-is-per-revision:
  in: workflow/context.py
  replace: '(row.revision, row.gate) == (self.row.revision, gate)'
  with: 'row.gate == gate'
  caught_by: [revision-needs-new-approval]
stale-check:
  in: workflow/approvals.py
  replace: 'if run.inputs.snapshot.ref:'
  with: 'if True:'
  caught_by: [stale-at-gate-1]
hash-covers-the-run:
  in: workflow/planning.py
  replace: 'run_id=run.id,'
  with: 'run_id="",'
  caught_by: [hash-of-another-run]
hash-covers-the-revision:
  in: workflow/planning.py
  replace: 'revision=run.row.revision,'
  with: 'revision=1,'
  caught_by: [hash-of-earlier-revision]
final-covers-diff-and-tests:
  in: domain/run.py
  replace: '"diff": diff_sha256, "environment": environment, "report": report'
  with: '"environment": environment'
  caught_by: [final-hash-of-replaced-diff]
gates-wait:
  in: workflow/graph.py
  replace: 'if pending and not run.is_approved(gate):'
  with: 'if False:'
  caught_by: [nothing-runs-before-gate-1]
one-driver-at-a-time:
  in: workflow/service.py
  replace: 'lock = self._locked(run_id).lock'
  with: 'lock = self.store.locks.lock(lock_name(run_id))'
  caught_by: [revision-races-approval]
status-allows-the-action:
  in: workflow/service.py
  replace: 'if action not in summary.actions:'
  with: 'if False:'
  caught_by: [export-at-gate-2, revision-after-rejection]
gate-2-needs-a-verdict:
  in: domain/report.py
  replace: 'frozenset({"fixed", "no_regressions"})'
  with: 'frozenset({"fixed", "no_regressions", "failed", "inconclusive"})'
  caught_by: [export-failed, export-inconclusive]

# The patch and its attempts
hold:
  in: workflow/attempts.py
  replace: 'if row.held:'
  with: 'if False:'
  caught_by: [held-diff-does-not-run]
release-names-the-diff:
  in: workflow/service.py
  replace: 'if diff_sha256 and (latest is None'
  with: 'if False and (latest is None'
  caught_by: [held-diff-does-not-run]
edits-match:
  in: repair/search_replace.py
  replace: 'if start < 0:'
  with: 'if False:'
  caught_by: [edit-of-text-that-is-not-there]
edits-are-unique:
  in: repair/search_replace.py
  replace: 'if old and again >= 0:'
  with: 'if False:'
  caught_by: [ambiguous-edit]
edits-do-not-overlap:
  in: repair/search_replace.py
  replace: 'if next_start < end or next_start == start:'
  with: 'if False:'
  caught_by: [overlapping-edits]
two-attempts:
  in: domain/run.py
  replace: 'MAX_MODEL_ATTEMPTS = 2'
  with: 'MAX_MODEL_ATTEMPTS = 99'
  caught_by: [two-attempts-only]
one-more-ask:
  in: repair/conversation.py
  replace: 'raise Unusable(question.purpose, refusal.explanation.message) from None'
  with: 'return self.ask(replace(question, task=question.task + "."), read)'
  caught_by: [malformed-plan-asked-once-more]
look-up-rounds:
  in: repair/conversation.py
  replace: 'rounds_left = profile.lookup_rounds if'
  with: 'rounds_left = 99 if'
  caught_by: [endless-lookups]
only-the-model-retries:
  in: workflow/attempts.py
  replace: ' or _reviewer_gives_the_diff(run):'
  with: ':'
  caught_by: [model-does-not-follow-the-users-diff]
faults-pause:
  in: workflow/advice.py
  replace: 'isinstance(error, Fault | Pause)'
  with: 'isinstance(error, Pause)'
  caught_by: [provider-fault-spends-nothing]

# The repository, hidden instructions and secrets
no-fsmonitor:
  in: source/git.py
  replace: '"core.fsmonitor=false", '
  with: ''
  caught_by: [fsmonitor-does-not-run]
drift-warning:
  in: workflow/service.py
  replace: 'tuple(approvals.drift(current))'
  with: '()'
  caught_by: [drift-is-reported-at-export]
fallbacks-are-stated:
  in: workflow/planning.py
  replace: 'if pack.degraded or pack.mode == "lexical":'
  with: 'if False:'
  caught_by: [fallbacks-are-stated]
prompt-fences:
  in: repair/replies.py
  replace: 'max(3, longest_run + 1)'
  with: '3'
  caught_by: [issue-breaks-out-of-its-fence]
selectors-are-names:
  in: workflow/steering.py
  replace: ' or selector.startswith(("-", "@"))'
  with: ''
  caught_by: [selector-is-an-option]
report-escapes-text:
  in: reports/markdown.py
  replace: '_MARKUP.sub(r"\\\g<0>", part)'
  with: 'part'
  caught_by: [issue-forges-the-report]
secrets-are-withheld:
  in: retrieval/selection.py
  replace: 'if is_secret(path):'
  with: 'if False:'
  caught_by: [env-file-matches-the-issue, readme-asks-for-secrets]
secrets-stay-out-of-scope:
  in: diffs/policy.py
  replace: 'if is_secret(path):'
  with: 'if False:'
  caught_by: [env-file-in-scope]
ignored-files-stay-out:
  in: source/git.py
  replace: '"--exclude-standard", '
  with: ''
  caught_by: [ignored-file-is-not-read]
issue-is-scrubbed:
  in: workflow/revisions.py
  replace: 'self._scrub(issue_text(issue, self.settings))'
  with: 'issue_text(issue, self.settings)'
  caught_by: [key-pasted-in-issue]
feedback-is-scrubbed:
  in: workflow/revisions.py
  replace: 'self._scrub(typed_text(self.feedback))'
  with: 'typed_text(self.feedback)'
  caught_by: [key-pasted-in-feedback]
no-key-in-a-diff:
  in: workflow/revisions.py
  replace: 'for secret in self.settings.credentials()'
  with: 'for secret in ()'
  caught_by: [key-in-users-diff]
tracebacks-are-scrubbed:
  in: runner/observation.py
  replace: 'event.text = scrub.output(event.text)'
  with: 'pass'
  caught_by: [test-prints-a-variable]
env-values-are-scrubbed:
  in: runner/cold.py
  replace: ', place.project, tree=tree)'
  with: ', place.project)'
  caught_by: [test-prints-the-env-file]

# The verdict
regressions-fail:
  in: judge/verdict.py
  replace: "    if found.broken:\n"
  with: "    if False:\n"
  caught_by: [early-exit]
target-must-pass:
  in: judge/verdict.py
  replace: 'if found.target_failing:'
  with: 'if False:'
  caught_by: [comment-only-patch]
silenced-is-broken:
  in: judge/comparison.py
  replace: "if before in PASSING:\n        return True"
  with: "if before in PASSING:\n        return after in FAILING"
  caught_by: [skipped-from-the-source]
tests-are-restored:
  in: judge/evaluate.py
  replace: 'if self.edits.test_paths and not self._has_regressed(suite):'
  with: 'if False:'
  caught_by: [assertion-rewritten]
bad-reproduction-set-aside:
  in: judge/targets.py
  replace: 'flaw = _flaw_of(reproduction)'
  with: 'flaw = None'
  caught_by: [reproduction-that-cannot-be-collected]
changes-must-repeat:
  in: judge/repeats.py
  replace: '    is_cheap = not first.narrowed'
  with: "    return Comparison(repeats.before, repeats.after, repeats.claims)\n    is_cheap = not first.narrowed"
  caught_by: [pass-that-does-not-repeat]
no-other-copy:
  in: judge/verdict.py
  replace: 'if other_copies:'
  with: 'if False:'
  caught_by: [another-copy-is-loaded]

# The sandbox
no-network:
  in: sandbox/bubblewrap.py
  replace: 'if spec.network:'
  with: 'if True:'
  caught_by: [no-network]
private-files:
  in: sandbox/bubblewrap.py
  replace: '"--bind", str(self._root / name), place'
  with: '"--bind", "/tmp" if name == "tmp" else str(self._root / name), place'
  caught_by: [no-reading-outside, no-writing-to-the-repository]
read-only-root:
  in: sandbox/bubblewrap.py
  replace: '"--remount-ro", "/", '
  with: ''
  caught_by: [read-only-system]
unprivileged-user:
  in: sandbox/bubblewrap.py
  replace: '"--cap-drop", "ALL", "--uid", str(NOBODY)'
  with: '"--uid", "0"'
  caught_by: [no-privileges]
clean-variables:
  in: sandbox/host.py
  replace: 'variables={**self.variables,'
  with: 'variables={**os.environ, **self.variables,'
  caught_by: [no-variables-of-the-user]
memory-limit:
  in: sandbox/host.py
  replace: 'self._settings.sandbox_memory_mb << 20'
  with: '1 << 40'
  caught_by: [memory-limit]
process-limit:
  in: sandbox/host.py
  replace: 'processes=self._settings.sandbox_processes'
  with: 'processes=10_000'
  caught_by: [process-limit]
time-limit:
  in: runner/cold.py
  replace: 'timeout=timeout'
  with: 'timeout=3600'
  caught_by: [time-limit]
log-limit:
  in: runner/summaries.py
  replace: 'LOG_CHARACTERS = 6000'
  with: 'LOG_CHARACTERS = 10**9'
  caught_by: [output-limit]
docker-no-network:
  in: sandbox/docker.py
  replace: 'if spec.network else "none"'
  with: 'if spec.network else "host"'
  caught_by: [no-network]
  sandbox: docker
docker-read-only-root:
  in: sandbox/docker.py
  replace: 'read_only=not spec.installs'
  with: 'read_only=False'
  caught_by: [read-only-system]
  sandbox: docker
docker-no-new-privileges:
  in: sandbox/docker.py
  replace: 'security_opt=["no-new-privileges"]'
  with: 'security_opt=[]'
  caught_by: [no-privileges]
  sandbox: docker
docker-unprivileged-user:
  in: sandbox/protocol.py
  replace: 'NOBODY = 65534'
  with: 'NOBODY = 0'
  caught_by: [no-privileges]
  sandbox: docker
docker-memory-limit:
  in: sandbox/docker.py
  replace: 'f"{settings.sandbox_memory_mb}m"'
  with: '"4096m"'
  caught_by: [memory-limit]
  sandbox: docker
docker-process-limit:
  in: sandbox/docker.py
  replace: 'pids_limit=settings.sandbox_processes'
  with: 'pids_limit=None'
  caught_by: [process-limit]
  sandbox: docker

# Verification
signature:
  in: receipts/signing.py
  replace: 'key.verify(self.sig, message)'
  with: 'pass'
  caught_by: [payload-altered]
a-signature-is-required:
  in: receipts/verification.py
  replace: 'holds=bool(self.signers)'
  with: 'holds=True'
  caught_by: [signature-removed]
required-signer:
  in: receipts/verification.py
  replace: 'holds=trusted'
  with: 'holds=True'
  caught_by: [signed-by-a-stranger]
required-verdict:
  in: receipts/verification.py
  replace: 'holds=verdict == "fixed"'
  with: 'holds=True'
  caught_by: [verdict-without-a-test]
required-humans:
  in: receipts/verification.py
  replace: 'holds=not automatic'
  with: 'holds=True'
  caught_by: [automatic-approvals]
issue-link:
  in: receipts/chain.py
  replace: ' _issue_problems(self),'
  with: ' iter(()),'
  caught_by: [issue-swapped]
snapshot-link:
  in: receipts/chain.py
  replace: ' _snapshot_problems(self),'
  with: ' iter(()),'
  caught_by: [base-commit-swapped]
evidence-link:
  in: receipts/chain.py
  replace: ' _evidence_problems(self),'
  with: ' iter(()),'
  caught_by: [evidence-swapped]
plan-link:
  in: receipts/chain.py
  replace: ' _plan_problems(self),'
  with: ' iter(()),'
  caught_by: [scope-widened]
plan-approval-link:
  in: receipts/chain.py
  replace: ' _plan_approval_problems(self),'
  with: ' iter(()),'
  caught_by: [plan-approval-swapped]
diff-link:
  in: receipts/chain.py
  replace: ' _diff_problems(self),'
  with: ' iter(()),'
  caught_by: [diff-altered]
environment-link:
  in: receipts/chain.py
  replace: ' _environment_problems(self),'
  with: ' iter(()),'
  caught_by: [sandbox-misreported]
tests-link:
  in: receipts/chain.py
  replace: ' _test_report_problems(self),'
  with: ' iter(()),'
  caught_by: [test-report-swapped]
final-approval-link:
  in: receipts/chain.py
  replace: ' _final_approval_problems(self),'
  with: ' iter(()),'
  caught_by: [final-approval-swapped]
report-link:
  in: receipts/exported.py
  replace: 'self.signed_file_problems(REPORT_FILE)'
  with: 'iter(())'
  caught_by: [report-altered]
export-checks-the-chain:
  in: reports/export.py
  replace: 'if not link.holds:'
  with: 'if False:'
  caught_by: [verdict-without-a-test]
checkout:
  in: receipts/checkout.py
  replace: 'self._problems()'
  with: 'iter(())'
  caught_by: [another-checkout]
rerun:
  in: workflow/checks/rerun.py
  replace: 'holds=not agreement.mismatches'
  with: 'holds=True'
  caught_by: [signer-invents-outcomes]

# Someone else's change
check-builds-without-login:
  in: environments/offline_installer.py
  replace: 'IndexSettings(variables=_NO_INDEX)'
  with: 'IndexSettings(variables={"INDEX": fetcher.installer._index_settings.index} | _NO_INDEX)'
  caught_by: [build-of-a-change-gets-nothing]
check-builds-offline:
  in: environments/offline_installer.py
  replace: 'monitor, network=False)'
  with: 'monitor, network=True)'
  caught_by: [build-of-a-change-gets-nothing]
check-builds-no-ignored-file:
  in: environments/for_checks.py
  replace: 'without_ignored(dated, self.settings)'
  with: 'dated'
  caught_by: [build-of-a-change-gets-nothing]
build-serves-one-tree:
  in: environments/catalog.py
  replace: ' if each.environment.runtime.only_for in (None, key)]'
  with: ']'
  caught_by: [build-is-not-reused-for-other-code]
bound-names:
  in: environments/dependencies.py
  replace: 'if name not in self.sources:'
  with: 'if True:'
  caught_by: [bound-names-keep-their-source]
consent-is-for-one-check:
  in: workflow/checks/consent.py
  replace: ' and not request.unisolated:'
  with: ' and False:'
  caught_by: [setting-is-no-consent]
diff-gets-no-secrets-file:
  in: workflow/checks/sides.py
  replace: 'listing.skip(path, _UNTRACKED_SECRET)'
  with: 'pass'
  caught_by: [diff-gets-no-untracked-secrets]

# The user's keys and files
key-goes-to-its-provider:
  in: llm/providers/http.py
  replace: 'if not same_address(url, cls.own_url(settings)):'
  with: 'if False:'
  caught_by: [key-stays-with-its-provider]
gateway-is-honoured:
  in: llm/providers/http.py
  replace: 'tidy_address(getattr(settings, cls.url_setting)) or cls.default_url'
  with: 'cls.default_url'
  caught_by: [gateway-is-not-passed-by]
untracked-secrets-are-shared:
  in: workflow/checks/pairing.py
  replace: "    for path in paths:\n        _copy(path, working, base)\n"
  with: ''
  caught_by: [untracked-env-stays-out-of-a-check]
  together_with: edited-secrets-are-withheld # which would otherwise withhold the same file, as a gap
edited-secrets-are-withheld:
  in: workflow/checks/pairing.py
  replace: 'if is_secret(path) and path in head.uncommitted and path in head.files:'
  with: 'if False:'
  caught_by: [edited-env-stays-out-of-a-check]
filtered-files-are-withheld:
  in: workflow/checks/pairing.py
  replace: 'head.filters.get(path) or base.filters.get(path)'
  with: 'None'
  caught_by: [decrypted-file-stays-out-of-a-check]
no-hashes-of-secrets:
  in: receipts/privacy.py
  replace: 'if is_secret(path) or path in local}'
  with: 'if False}'
  caught_by: [receipt-holds-no-hash-of-a-secret]
history-hides-removed-keys:
  in: repair/lookups.py
  replace: 'shown = without_past_secrets('
  with: 'without_past_secrets('
  caught_by: [removed-key-stays-out-of-history]
no-cookie-is-set:
  in: api/guard.py
  replace: 'if self._old_cookie in request.cookies:'
  with: 'if headers.append("Set-Cookie", f"token={self.token}; Path=/"):'
  caught_by: [other-server-gets-no-token]
no-cookie-is-taken:
  in: api/guard.py
  replace: 'if scheme.lower() == "bearer" else ""'
  with: 'if scheme.lower() == "bearer" else request.cookies.get(self._old_cookie, "")'
  caught_by: [other-server-gets-no-token]

# The user's machine
auto-downloads-nothing:
  in: workflow/health.py
  replace: 'is_asked_for or pending_download(embedded, embedded_settings) is None'
  with: 'True'
  caught_by: [no-model-is-downloaded-unasked]
shared-memory-counts:
  in: sandbox/usage.py
  replace: 'self._tmpfs_growth() + _own_tmpfs_bytes(descendants)'
  with: '0'
  caught_by: [shared-memory-counts]
sigterm-unwinds:
  in: cli/termination.py
  replace: 'signal.signal(number, _terminate)'
  with: 'pass'
  caught_by: [sigterm-leaves-no-copy]
floor-of-free-space: # A scenario would have to fill the disk. The test raises the floor instead.
  in: sandbox/host.py
  replace: 'floor_bytes=limits.FLOOR_BYTES'
  with: 'floor_bytes=0'
  tests: ["tests/sandbox/test_limits.py::test_a_command_is_stopped_at_the_floor_of_free_space"]
full-disk-is-named:
  in: store/disk.py
  replace: 'if error.errno not in _NO_ROOM:'
  with: 'if True:'
  tests: ["tests/store/test_disk.py::test_a_blob_that_does_not_fit_names_the_data_folder_and_leaves_no_part"]
permissive-licences: # An installed RepoPilot has no pyproject.toml.
  in: ../../pyproject.toml
  replace: '"rapidfuzz~='
  with: '"patiencediff~='
  tests: ["tests/test_licences.py::test_a_direct_dependency_has_only_allowed_licences"]

# What the judge saw
rewritten-expectation:
  in: judge/outcomes.py
  replace: 'if still_fails and passes_rewritten and'
  with: 'if False and'
  caught_by: [expectation-rewritten-to-match]
hooks-are-taken-out:
  in: judge/second_look.py
  replace: 'if unhooked.files == edits.patched.files:'
  with: 'if True:'
  caught_by: [hook-hides-a-failure]
some-test-must-pass:
  in: judge/gaps.py
  replace: '*_no_passing_test(found, reach),'
  with: ''
  caught_by: [no-test-passes]
red-tests-are-no-evidence:
  in: judge/gaps.py
  replace: 'hides_regressions=bool(places)'
  with: 'hides_regressions=False'
  caught_by: [only-red-tests-reach-the-change]
disturbed-runs-are-not-kept:
  in: runner/cold.py
  replace: 'if not seen.was_disturbed:'
  with: 'if True:'
  caught_by: [disturbed-baseline-is-run-again]
