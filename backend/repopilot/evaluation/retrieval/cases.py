"""Reading a JSONL file of issues, each with the files and symbols that its fix changed."""

import json
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, ConfigDict, Field, StringConstraints, ValidationError

from repopilot.domain.errors import InputError
from repopilot.domain.frozen import Frozen
from repopilot.evaluation.releases import Release
from repopilot.source.user_files import read_user_text

MAX_CASES_BYTES = 50_000_000

_Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
_Place = Annotated[_Text, AfterValidator(lambda path: path.replace("\\", "/").removeprefix("./"))]


class Case(Frozen):
    model_config = ConfigDict(extra="ignore", coerce_numbers_to_str=True)

    id: _Text
    issue: _Text
    expected_files: Annotated[tuple[_Place, ...], Field(min_length=1)]
    expected_symbols: tuple[_Place, ...] = ()
    """As `path::Qualified.name`."""
    release: Release | None = None


def read_cases(file: Path) -> list[Case]:
    cases: dict[str, Case] = {}
    for number, line in enumerate(read_user_text(file, "the cases", MAX_CASES_BYTES).split("\n"), 1):
        if line.strip():
            case = _case_from(line, f"Line {number} of {file}")
            if cases.setdefault(case.id, case) is not case:
                raise InputError(f"Line {number} of {file} repeats the id {case.id!r}. Give each case its own.")
    if not cases:
        raise InputError(f"{file} has no cases. Give one JSON object a line, with id, issue and expected_files.")
    return list(cases.values())


def _case_from(line: str, where: str) -> Case:
    try:
        row = json.loads(line)
        if isinstance(row, dict):
            release = {name: row[name] for name in Release.model_fields if name in row}
            row["release"] = release if {"sdist", "sha256"} & release.keys() else None
        return Case.model_validate(row)
    except ValidationError as error:
        problems = "; ".join(f"{'.'.join(map(str, at['loc'])) or 'the line'}: {at['msg']}" for at in error.errors()[:3])
        raise InputError(
            f"{where} is not a case ({problems}). Each needs id, issue and expected_files, "
            "and to name a release, package, version, sdist and sha256."
        ) from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{where} is not JSON ({error}). Put each case on one line, as one JSON object.") from None
