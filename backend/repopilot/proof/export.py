"""The export of an approved run: the diff, its signed receipt and a report. One run always gives the same bytes."""

import json
from pathlib import Path

from pydantic import SecretStr

from repopilot.domain.errors import InputError, Refusal
from repopilot.domain.frozen import canonical_json, sha256
from repopilot.domain.run import ApprovedRun
from repopilot.proof.chain import ExportedFiles, check_chain
from repopilot.proof.envelope import seal
from repopilot.proof.keys import signing_key
from repopilot.proof.markdown import render_report
from repopilot.proof.receipt import (
    DIFF_FILE,
    PREDICATE_TYPE,
    RECEIPT_FILE,
    REPORT_FILE,
    STATEMENT_TYPE,
    Resource,
    receipt_of,
)
from repopilot.settings import Settings
from repopilot.store.blobs import write_atomically
from repopilot.store.home import Store
from repopilot.testing.scrubbing import Scrubber

_SHORTEST_CREDENTIAL = 20
"""A shorter one may be a placeholder or a plain word, which source code can hold by chance."""


def export_files(approved: ApprovedRun, store: Store, settings: Settings) -> dict[str, bytes]:
    """Each file's bytes, by name. Nothing is signed that `verify` would not accept."""
    receipt = receipt_of(approved, Scrubber(settings))
    diff = store.blobs.get(receipt.patch.diff_sha256)
    files = {DIFF_FILE: diff, REPORT_FILE: render_report(receipt, diff)}
    statement = {
        "_type": STATEMENT_TYPE,
        "subject": [Resource.of(name, sha256(data)).model_dump() for name, data in files.items()],
        "predicateType": PREDICATE_TYPE,
        "predicate": json.loads(receipt.canonical()),
    }
    for link in check_chain(ExportedFiles.read(statement, files)):
        if not link.holds:
            raise Refusal(
                f"Run {receipt.proposal.run_id} cannot be exported, because its record is broken at the link "
                f"'{link.name}': {link.detail}. Start a new run."
            )
    payload = canonical_json(statement)
    _refuse_credentials(settings, payload, diff)
    return {DIFF_FILE: diff, RECEIPT_FILE: seal(payload, signing_key(store, settings)), REPORT_FILE: files[REPORT_FILE]}


def write_export(approved: ApprovedRun, store: Store, settings: Settings, out: Path) -> list[Path]:
    files = export_files(approved, store, settings)
    try:
        out.mkdir(parents=True, exist_ok=True)
        for name, data in files.items():
            write_atomically(out / name, data)
    except OSError as error:
        raise InputError(f"Cannot write the export to {out}: {error.strerror}. Name another folder.") from error
    return [out / name for name in files]


def _refuse_credentials(settings: Settings, *contents: bytes) -> None:
    """Source code is published as it is, so a key that is written in it cannot be scrubbed."""
    for name, setting in settings:
        value = setting.get_secret_value() if isinstance(setting, SecretStr) else ""
        spellings = (value.encode(), canonical_json(value)[1:-1])
        if len(value) >= _SHORTEST_CREDENTIAL and any(form in data for form in spellings for data in contents):
            raise Refusal(
                f"The export would publish the value of the setting {name}, which is written in the diff, the "
                "reproduction or the source shown as evidence. Take it out of there, and start a new run."
            )
