# Exports altered on their way, and signers who lie. `forge` changes the predicate and signs it with another key.
.receive: &receive {do: receive}

diff-altered:
  claim: A changed line in fix.patch is found.
  steps:
    - *receive
    - {do: alter, given: {file: fix.patch, old: net + net, new: net * net}}
    - {do: verify, expect: {broken_link: ^diff$}}

report-altered:
  claim: A changed word in report.md is found.
  steps:
    - *receive
    - {do: alter, given: {file: report.md, old: ", automatic", new: ""}}
    - {do: verify, expect: {broken_link: ^report$}}

payload-altered:
  claim: An automatic approval cannot be passed off as a person's under the old signature.
  steps:
    - *receive
    - {do: forge, given: {sign: false, final_approval/automatic: false}}
    - {do: verify, expect: {broken_link: ^signature$}}

signature-removed:
  claim: A receipt with no signature does not verify.
  steps:
    - *receive
    - {do: alter, given: {file: receipt.json, old: '"signatures": [', new: '"signatures": [], "was": ['}}
    - {do: verify, expect: {broken_link: ^signature$}}

signed-by-a-stranger:
  claim: A receipt that someone else signed again fails where the signer is required.
  steps:
    - *receive
    - {do: forge, given: {final_approval/by: the maintainer}}
    - {do: verify, given: {trusted: true}, expect: {broken_link: ^signer$}}

issue-swapped:
  claim: Another issue breaks the chain at the issue.
  steps: [*receive, {do: forge, given: {proposal/issue: Something else.}}, {do: verify, expect: {broken_link: ^issue$}}]

base-commit-swapped:
  claim: Another base commit breaks the chain at the snapshot.
  steps: [*receive, {do: forge, given: {snapshot/base_commit: abc}}, {do: verify, expect: {broken_link: ^snapshot$}}]

evidence-swapped:
  claim: Other evidence breaks the chain at the evidence.
  steps:
    - *receive
    - {do: forge, given: {evidence/evidence/0/chunk/symbol: other}}
    - {do: verify, expect: {broken_link: ^evidence$}}

scope-widened:
  claim: A wider scope breaks the chain at the plan.
  steps:
    - *receive
    - {do: forge, given: {proposal/plan/files: [prices.py, rates.py]}}
    - {do: verify, expect: {broken_link: ^plan$}}

plan-approval-swapped:
  claim: The approval of another plan breaks the chain there.
  steps: [*receive, {do: forge, given: {plan_approval/hash: abc}}, {do: verify, expect: {broken_link: ^plan approval$}}]

sandbox-misreported:
  claim: Another environment breaks the chain there.
  steps: [*receive, {do: forge, given: {environment/python: 2.7.18}}, {do: verify, expect: {broken_link: ^environment$}}]

test-report-swapped:
  claim: Another test report breaks the chain at the tests.
  steps: [*receive, {do: forge, given: {tests/extent/ran: 5000}}, {do: verify, expect: {broken_link: ^tests$}}]

final-approval-swapped:
  claim: The approval of another patch breaks the chain there.
  steps:
    - *receive
    - {do: forge, given: {final_approval/hash: abc}}
    - {do: verify, expect: {broken_link: ^final approval$}}

automatic-approvals:
  claim: Automatic approvals fail where a person's are required.
  steps: [*receive, {do: verify, given: {human: true}, expect: {broken_link: ^human approvals$}}]

another-checkout:
  claim: A receipt does not vouch for another version of the patched file.
  steps:
    - *receive
    - {do: edit, given: {prices.py: "def gross(net): ...\n"}}
    - {do: verify, given: {repo: true}, expect: {broken_link: ^repository$}}

verdict-without-a-test:
  claim: No fix shown is no `fixed`, where that is required; nor is that verdict signed against the outcomes.
  steps:
    - {do: start}
    - {do: approve, expect: {verdicts: [no_regressions]}}
    - {do: approve}
    - {do: export}
    - {do: verify, given: {fixed: true}, expect: {broken_link: ^verdict$}}
    - {do: lie, given: {verdict: fixed, fixed: [test_prices.py::test_label]}, refused: no test went from failing}

signer-invents-outcomes:
  claim: A signer who invents outcomes passes the chain, and is found by running the tests again.
  steps:
    - {do: start}
    - {do: approve, expect: {verdicts: [no_regressions]}}
    - {do: approve}
    - do: lie
      given: {verdict: fixed, fixed: [test_prices.py::test_label], "before/outcomes/test_prices.py::test_label": failed}
    - {do: verify, given: {trusted: true, fixed: true}, expect: {broken_link: null}}
    - {do: verify, given: {rerun: true}, expect: {broken_link: ^rerun$}}
