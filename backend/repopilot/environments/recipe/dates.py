"""The day that `--as-of` or `created_at` names."""

import re
from datetime import UTC, date, datetime

from repopilot.domain.errors import InputError


def parse_date(text: str) -> date:
    """Year first, with or without a time. Any other order could be read in two ways."""
    spelled = text.strip().removesuffix(" UTC")
    if parts := re.match(r"(\d{4})[-/.](\d{1,2})[-/.](\d{1,2})(?!\d)", spelled):
        spelled = f"{parts[1]}-{parts[2]:0>2}-{parts[3]:0>2}{spelled[parts.end() :]}"
    try:
        moment = datetime.fromisoformat(spelled)
        return (moment.astimezone(UTC) if moment.tzinfo else moment).date()
    except (ValueError, OverflowError):
        raise InputError(f"{text!r} is not a date with the year first. Write it as 2024-01-31.") from None
