"""Measuring repairs: the real workflow on known defects, judged by tests that it never sees."""
