"""Receipts, reports and their verification."""
