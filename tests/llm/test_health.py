import pytest

from repopilot.settings import SettingsSource
from repopilot.workflow.health import check_health, resolve_model, try_model
from tests.llm.stand_ins import CLOUD, OllamaHandler
from tests.scripted import HttpError, OpenAIHandler, ScriptedProvider, serve


@pytest.fixture(autouse=True)
def no_models(tmp_path, monkeypatch, closed_address):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setenv("REPOPILOT_SANDBOX", "local")


def test_an_embedded_model_that_is_not_here_is_said_to_need_a_download_and_trying_it_fetches_nothing(tmp_path):
    health = check_health(SettingsSource(llm_model="maker/Model-135M"))
    assert "not downloaded yet (about 277 MB)" in health.checks[0].advice and "small profile" in health.checks[0].using
    tried = try_model(SettingsSource(), {"provider": "embedded"})
    assert (tried.reply, round(tried.download.size_bytes / 1e9)) == (None, 6)
    assert not (tmp_path / "hub").exists()


def test_a_model_in_a_file_needs_no_download(tmp_path):
    (tmp_path / "mine.gguf").touch()
    assert check_health(SettingsSource(provider="embedded", llm_model=str(tmp_path / "mine.gguf"))).download is None


def test_trying_a_model_is_one_tiny_call_whose_failure_is_mended_by_a_setting():
    with serve(ScriptedProvider(trial=["OK", HttpError(404, "no such model")])) as server:
        flags = {"provider": "openai", "llm_base_url": f"{server.url}/v1", "llm_model": "m"}
        worked, failed = (try_model(SettingsSource(), flags) for _ in range(2))
    assert (worked.reply.text, worked.problem, worked.model.hosted) == ("OK", None, False)
    assert server.script.requests[0].estimated_tokens < 20 and len(server.received) == 2
    assert [step.command_line() for step in failed.problem.steps] == ["repopilot config set llm_model VALUE"]


def test_a_provider_with_no_model_named_is_a_problem_and_no_error():
    class Offers(OpenAIHandler):
        offered = ("one", "two")

    with serve(ScriptedProvider(), Offers) as server:
        health = check_health(SettingsSource(provider="openai", llm_base_url=f"{server.url}/v1"))
    provider = health.checks[0]
    assert not provider.ok and "It offers one, two" in provider.advice
    assert provider.steps[0].arguments == {"key": "llm_model"}


def test_auto_never_takes_a_cloud_model_that_goes_by_the_default_name():
    class Renamed(OllamaHandler):
        installed = {"gemma4:e4b": CLOUD}

    with serve(ScriptedProvider(), Renamed) as server:
        assert resolve_model(SettingsSource(ollama_host=server.url), None, {}).provider == "embedded"
