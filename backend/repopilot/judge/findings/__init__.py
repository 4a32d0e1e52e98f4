"""Faults that green tests let pass. Each finding comes with the input that shows it, and none changes the verdict.

Start at finding.py, which runs every finder on a `Subject` (subject.py):

leftovers.py     Backup files, reproduction scripts, breakpoints and calls of `print`.
dependencies.py  An import that users will not have.
public_names.py  A public name that is gone, or a signature that no longer takes old calls.
calls.py         A call that worked and now raises, or a varied test that now fails. aiming.py chooses the tests,
                 sites.py finds their calls and writes the input, variations.py and varied_tests.py choose what to try,
                 and intent.py tells which errors the change means to raise.
"""
