import sys

import pytest

from tests.api.calls import events, post, refusal
from tests.projects import write_files


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.setenv("REPOPILOT_TEST_ENV", '{"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}')
    files = {"prices.py": "def round_price(cents):\n    return cents\n", "test_prices.py": "def test_it():\n    pass\n"}
    return write_files(tmp_path / "my café", files)


def test_a_folder_keeps_its_id_however_its_path_is_typed(project, client):
    spellings = (str(project), f' "{project}/" ', f"{project}/../{project.name}")

    (id,) = {post(client, "/repositories", path=path)["id"] for path in spellings}

    (listed,) = client.get("/api/repositories").json()["items"]
    assert (listed["id"], listed["name"], listed["environment"]) == (id, "my café", None)
    assert post(client, f"/repositories/{id}/search", query="round price")["results"][0]["symbol"] == "round_price"


def test_a_path_that_names_no_folder_is_refused_with_the_cause(project, client):
    for path, cause in (("relative", "full path"), (f"{project}/gone", "does not exist"), (f"{project}\0", "full")):
        answer = client.post("/api/repositories", json={"path": path})
        assert refusal(answer) == (422, "invalid") and cause in answer.json()["error"]


def test_an_environment_is_made_in_the_background_and_then_offered(project, client):
    path = f"/repositories/{post(client, '/repositories', path=str(project))['id']}"
    assert client.get(f"/api{path}/readiness").json()["environment"] is None

    operation = post(client, f"{path}/environments", interpreter=sys.executable, sandbox="local")
    assert post(client, f"{path}/environments", interpreter=sys.executable, sandbox="local")["id"] == operation["id"]
    *_, ended = events(client, f"/operations/{operation['id']}")

    assert (ended["status"], ended["error"]) == ("done", None) and ended["log"]
    ready = client.get(f"/api{path}/readiness").json()["environment"]
    assert (ready["id"], ready["sandbox"], ready["tests"]["passed"]) == (ended["result"], "local", 1)
    assert client.get(f"/api{path}/environments").json()["items"] == [ready]


def test_an_environment_that_cannot_be_made_says_why(project, client):
    id = post(client, "/repositories", path=str(project))["id"]

    operation = post(client, f"/repositories/{id}/environments", interpreter=f"{project}/no-python", sandbox="local")

    *_, ended = events(client, f"/operations/{operation['id']}")
    assert ended["status"] == "failed" and "no-python" in ended["error"]


def test_readiness_says_whether_code_would_leave_the_machine(project, client):
    path = f"/api/repositories/{post(client, '/repositories', path=str(project))['id']}/readiness"

    hosted = {
        name: client.get(path, params={"provider": name}).json()["model"]["hosted"] for name in ("gemini", "none")
    }

    assert hosted == {"gemini": True, "none": False}
