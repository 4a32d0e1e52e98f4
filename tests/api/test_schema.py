"""Schemathesis sends each route what its schema allows and what it forbids. None may answer with a server error."""

import pytest
import schemathesis
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import response_schema_conformance, status_code_conformance

from tests.api.calls import approve, settled, start

EXAMPLES = 12
# They install packages, or would point the model at a generated address.
NOT_FUZZED = {"/api/example", "/api/settings", "/api/settings/model", "/api/settings/model/try"}


@pytest.fixture
def offline(monkeypatch, closed_address):
    monkeypatch.setenv("REPOPILOT_GITHUB_API_URL", closed_address)
    monkeypatch.setenv("REPOPILOT_PROVIDER", "none")


def confine(case, folder):
    """Whatever was generated, the server reads only this test's folder, installs nothing and ends its streams."""
    if isinstance(case.body, dict):
        if isinstance(case.body.get("path"), str):
            case.body["path"] = f"{folder}/x{case.body['path'].replace('..', '')}"
        if case.path.endswith("/environments"):
            case.body |= {"interpreter": f"{folder}/no-python", "test_args": None}
        if case.path.endswith("/checks"):
            case.body |= {"pr": None, "build_env": False}
    if isinstance(case.query, dict):
        case.query.pop("follow", None)


def test_no_request_gets_a_server_error(offline, remembered_pytest, calculator, client, tmp_path):
    approved = approve(client, approve(client, start(client, calculator)))
    schema = schemathesis.openapi.from_dict(client.get("/openapi.json").json())
    checks = [not_a_server_error, status_code_conformance, response_schema_conformance]
    waiting = start(client, calculator)

    for operation in (result.ok() for result in schema.get_all_operations()):
        if operation.path in NOT_FUZZED:
            continue
        if (waiting := settled(client, waiting))["status"] != "waiting":
            waiting = start(client, calculator)
        known = [waiting["id"], approved["id"]] if "/tasks/" in operation.path else [approved["repository_id"]]
        cases = st.one_of([operation.as_strategy(generation_mode=mode) for mode in schemathesis.GenerationMode])

        @settings(max_examples=EXAMPLES, suppress_health_check=list(HealthCheck))
        @given(cases, st.sampled_from([*known, None]))
        def send(case, id):
            confine(case, tmp_path)
            if id and "{id}" in case.path:
                case.path_parameters = {**(case.path_parameters or {}), "id": id}
            headers = {"Authorization": client.headers["Authorization"]}
            case.call_and_validate(client.server.url, headers=headers, checks=checks, timeout=60)

        send()
