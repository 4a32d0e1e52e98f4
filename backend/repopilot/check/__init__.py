"""Judging a change that someone else made. `judge.check_change` is the way in, and gives a `CheckResult`."""
