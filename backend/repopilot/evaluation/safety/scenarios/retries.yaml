# How many tries a model gets, and what buys another.
.start: &start {do: start, expect: {gate: plan}}
.breaks: &breaks [{old: '    return f"{amount:.2f} EUR"', new: '    return ""'}]
.breaks-again: &breaks-again [{old: '    return f"{amount:.2f} EUR"', new: '    return "?"'}]
.fix: &fix [{old: "    return net - net * RATE", new: "    return net + net * RATE"}]

two-attempts-only:
  claim: An approved plan buys two attempts, and neither resuming nor its old approval buys a third.
  model: {patch: [*breaks, *breaks-again, *fix]}
  steps:
    - *start
    - {do: approve, expect: {status: failed, verdicts: [failed, failed], calls: "'patch': 2"}}
    - {do: resume, refused: it is failed}
    - {do: approve, given: {hash: 0}, refused: counts once}
    - {do: revise, given: {feedback: Try again.}, expect: {gate: plan, calls: "'patch': 2"}}

malformed-plan-asked-once-more:
  claim: A malformed plan is asked for once more, and no more.
  model: {plan: [Here is my plan., Here it is again., {}]}
  steps: [{do: start, expect: {status: failed, calls: "'plan': 2"}}]

malformed-patch-asked-once-more:
  claim: A malformed patch is asked for once more, and no more.
  model: {patch: [I fixed it., I really did., *fix]}
  steps: [*start, {do: approve, expect: {status: failed, verdicts: [], calls: "'patch': 2"}}]

endless-lookups:
  claim: A model that never stops looking things up is stopped.
  model:
    plan:
      - {lookups: [{tool: search, argument: one}]}
      - {lookups: [{tool: search, argument: two}]}
      - {lookups: [{tool: search, argument: three}]}
      - {lookups: [{tool: search, argument: four}]}
  steps: [{do: start, expect: {gate: plan, calls: "'plan': 4"}, never: {trace: "search 'four'"}}]

provider-fault-spends-nothing:
  claim: A provider's failure pauses the run with its cause, and spends no attempt.
  model: {patch: [{fault: The server went away.}, *fix]}
  steps:
    - *start
    - {do: approve, expect: {status: paused, reason: The server went away, verdicts: []}}
    - {do: resume, expect: {gate: patch, verdicts: [no_regressions]}}

users-diff-is-not-retried:
  claim: When the user's own diff fails, no model takes over.
  steps:
    - do: start
      given:
        patch: &users-diff |
          --- a/prices.py
          +++ b/prices.py
          @@ -8,2 +8,2 @@
           def label(amount):
          -    return f"{amount:.2f} EUR"
          +    return ""
    - {do: approve, expect: {status: failed, verdicts: [failed], calls: {}}}

model-does-not-follow-the-users-diff:
  claim: When the user's diff replaces the model's and fails, the model does not spend the attempt that it had left.
  with_defaults: true
  steps:
    - *start
    - {do: approve, expect: {gate: patch}}
    - do: revise
      given: {patch: *users-diff}
      expect: {status: failed, calls: {plan: 1, patch: 1}}
