"""Test runs before and after a patch, and the verdict on them.

evaluate.py makes the runs, comparison.py and flakes.py say what changed, verdict.py decides, and report.py words it.
runner.py starts pytest, inside which plugin/ reports each outcome.
"""
