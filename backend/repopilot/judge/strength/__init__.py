"""How much a verdict is worth: what the tests hold in place, and what the project's own checks say.

measure.py is the entry point. The way from an accepted patch to its `Proof`:

1. change.py reads the patch as changed statements and functions.
2. patterns.py finds code that looks written for its test, without running it.
3. experiments.py runs the tests again in a warm session. coverage.py finds which of them run each statement,
   behaviour.py replays their calls on the old code and the new, and near_misses.py and annotations.py make
   versions of the patch that are a little wrong, such as mutants, which the tests should reject. bounds.py shows
   whether a mutant that looks harmless ever met an input at its bound.
4. judgement.py decides the strength, in `proof_of`. accounting.py adds what the verdict's report says against it,
   and summary.py says in a line what was measured.

Meanwhile linting.py runs the project's linters, through tools.py. formatting.py uses tools.py too, to format a
model's patch before it is judged.
"""
