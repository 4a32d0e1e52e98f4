import base64
import json
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from repopilot.domain.errors import Fault, InputError
from repopilot.settings import SettingsSource
from repopilot.workflow.checks.intent_inputs import intent_inputs
from repopilot.workflow.checks.request import CheckRequest
from tests.projects import git
from tests.scripted import ScriptedProvider
from tests.workflow.checks.shop import NEW_LABEL, changed, commit

TOKEN = "a-token"
ADDRESS = "https://github.com/owner/shop/pull/3"
LOGINS = (f"Bearer {TOKEN}", "Basic " + base64.b64encode(f"x-access-token:{TOKEN}".encode()).decode())


@pytest.fixture
def clone(shop, tmp_path):
    """The user's clone, made before pull request 3 was opened in the shop."""
    git(shop, "switch", "--quiet", "main")
    git(tmp_path, "clone", "--quiet", "--no-local", "--single-branch", shop, "clone")
    git(shop, "switch", "--quiet", "feature")
    git(shop, "update-ref", "refs/pull/3/head", commit(shop, NEW_LABEL))
    git(shop, "switch", "--quiet", "main")
    commit(shop, {"on_main.py": ""})
    return tmp_path / "clone"


@pytest.fixture
def github(shop, clone, monkeypatch):
    """A stand-in for a private repository: the API, and git over HTTP. The pull request has been merged."""
    base = git(shop, "rev-parse", "main").strip()
    git(shop, "merge", "--quiet", "--message", "Merge", "feature")
    git(shop, "update-server-info")

    class Handler(SimpleHTTPRequestHandler):
        def do_GET(self):
            if self.headers["Authorization"] not in LOGINS:
                return self.send_error(404)
            if not self.path.startswith("/repos/"):
                return super().do_GET()
            pull = {"title": "Say SEK", "base": {"ref": "main", "sha": base, "repo": {"clone_url": f"{address}/.git"}}}
            answers = {
                "/repos/owner/shop/pulls/3": pull | {"body": "Fixes #2"},
                "/repos/owner/shop/issues/2": {"title": "kr is unclear", "body": None, "comments": 0},
            }
            if self.path not in answers:
                return self.send_error(404)
            self.send_response(200)
            self.end_headers()
            return self.wfile.write(json.dumps(answers[self.path]).encode())

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), partial(Handler, directory=shop)) as server:
        address = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("REPOPILOT_GITHUB_API_URL", address)
        monkeypatch.setenv("GITHUB_TOKEN", TOKEN)
        yield address
        server.shutdown()


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def test_a_pull_request_is_fetched_without_touching_the_users_repository(read, clone, github, store):
    git(clone, "remote", "add", "upstream", "git@github.com:owner/shop.git")
    before = contents(clone)
    for given in ("3", "#3", "https://github.com/owner/shop/pull/3/files#diff-1", " github.com/owner/shop/pull/3 "):
        sides = read(clone, pr=given)
        assert (changed(sides), sides.change.title, sides.change.base) == (["prices.py"], "Say SEK", "main")
    assert contents(clone) == before
    assert not any(secret.encode() in data for data in contents(store.home).values() for secret in (TOKEN, LOGINS[1]))


def test_a_remote_that_is_not_on_github_needs_no_api(read, clone):
    assert changed(read(clone, pr="3")) == changed(read(clone, pr="3", base="main")) == ["prices.py"]
    with pytest.raises(InputError, match=r"Cannot fetch pull request 4 \(.*refs/pull/4/head"):
        read(clone, pr="4")


def test_a_refusal_or_silence_of_github_says_what_to_do(read, clone, github, monkeypatch, closed_address):
    monkeypatch.delenv("GITHUB_TOKEN")
    with pytest.raises(InputError, match=r"404 for pull request 3 of owner/shop.*GITHUB_TOKEN"):
        read(clone, pr="https://github.com/owner/shop/pull/3")
    monkeypatch.setenv("REPOPILOT_GITHUB_API_URL", closed_address)
    with pytest.raises(Fault, match="fetch the branch yourself"):
        read(clone, pr="https://github.com/owner/shop/pull/3")


def test_a_pull_request_is_merged_with_its_base_and_can_be_checked_once_it_has_landed(read, clone, shop):
    assert "on_main.py" in read(clone, pr="3").head.files
    git(shop, "merge", "--quiet", "--message", "Merge", "feature")
    commit(shop, {"later.py": ""})
    assert changed(read(clone, pr="3")) == ["prices.py"]


def test_an_enterprises_own_address_is_fetched_from_it(read, clone, github):
    assert changed(read(clone, pr=f"{github}/owner/shop/pull/3")) == ["prices.py"]


def test_a_pull_request_is_merged_though_the_users_clone_is_shallow(read, clone, shop, tmp_path):
    git(tmp_path, "clone", "--quiet", "--depth=1", shop.as_uri(), "shallow")
    assert read(tmp_path / "shallow", pr="3").change.landing == "merged"


@pytest.mark.parametrize("fields", [{"pr": ADDRESS, "issue": True}, {"issue": ADDRESS}])
def test_a_pull_requests_own_issue_is_what_it_closes_and_then_its_description(clone, github, fields):
    inputs = intent_inputs(clone, CheckRequest(**fields), SettingsSource(sandbox="bubblewrap"), ScriptedProvider())
    assert inputs.issue == "kr is unclear\n\nThe pull request says:\nSay SEK\n\nFixes #2"
