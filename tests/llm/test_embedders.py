import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest

from repopilot.domain.errors import ProviderFault
from repopilot.domain.monitor import SILENT
from repopilot.llm.embedders.choice import ONNX_MODEL, EmbedderChoice, choose_embedder, open_embedder
from repopilot.llm.embedders.embedder import Document
from repopilot.llm.embedders.onnx import OnnxEmbedder
from tests.llm.stand_ins import CLOUD, OllamaHandler
from tests.scripted import ScriptedProvider, serve


@pytest.fixture
def stand_in(settings):
    """Settings that point at a loopback Ollama with EmbeddingGemma, and the texts that it was sent."""
    texts = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.reply({"models": [{"name": "embeddinggemma:latest"}]})

        def do_POST(self):
            given = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["input"]
            texts.extend(given)
            self.reply({"embeddings": [[1.0, 0.0] for text in given if "drop me" not in text]})

        def reply(self, body):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield settings.model_copy(update={"embedder": "auto", "ollama_host": f"127.0.0.1:{server.server_port}"}), texts
        server.shutdown()


def opened(settings, **changes):
    settings = settings.model_copy(update=changes)
    return open_embedder(choose_embedder(settings), settings)


def test_auto_without_ollama_is_the_in_process_model(settings):
    assert choose_embedder(settings.model_copy(update={"embedder": "auto"})) == EmbedderChoice(
        name="onnx", model=ONNX_MODEL
    )
    assert opened(settings, embedder="none") is None


def test_auto_takes_embeddinggemma_from_ollama_and_gives_it_its_prompts(stand_in):
    settings, texts = stand_in
    embedder = opened(settings)
    embedder.embed_query("why")
    embedder.embed_documents([Document("a.py f", "pass")])
    assert embedder.name == "ollama:embeddinggemma:latest"
    assert texts == ["task: code retrieval | query: why", "title: a.py f | text: pass"]


def test_a_reply_with_too_few_vectors_is_a_fault(stand_in):
    with pytest.raises(ProviderFault, match="did not answer as Ollama would"):
        opened(stand_in[0]).embed_documents([Document("a", "keep"), Document("b", "drop me")])


def test_code_is_not_sent_to_be_embedded_by_a_cloud_model(settings):
    class Cloudy(OllamaHandler):
        installed = {"embeddinggemma:300m": CLOUD}

    with serve(ScriptedProvider(), Cloudy) as server:
        automatic = settings.model_copy(update={"embedder": "auto", "ollama_host": server.url})
        assert choose_embedder(automatic).name == "onnx"
        with pytest.raises(ProviderFault, match="off this machine"):
            opened(automatic, embedder="ollama").embed_query("secret code")
    assert not server.received


def test_a_named_ollama_that_is_stopped_fails_only_when_used(settings):
    embedder = opened(settings, embedder="ollama")
    with pytest.raises(ProviderFault, match="ollama serve"):
        embedder.embed_query("why")


def test_onnx_runtime_has_its_telemetry_off_before_it_starts(tmp_path, monkeypatch):
    for name in ("onnx/model.onnx", "tokenizer.json"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "onnxruntime.py").write_text("import os; raise OSError('off=' + os.environ['ORT_DISABLE_TELEMETRY'])")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "onnxruntime", raising=False)
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "0")
    with pytest.raises(ProviderFault, match="off=1"):
        OnnxEmbedder(str(tmp_path)).load(SILENT)


def test_a_broken_onnx_model_is_a_fault(settings, tmp_path):
    (tmp_path / "onnx").mkdir()
    for name in ("onnx/model.onnx", "tokenizer.json"):
        (tmp_path / name).write_text("broken")
    with pytest.raises(ProviderFault, match="config set embed_model"):
        opened(settings, embedder="onnx", embed_model=str(tmp_path)).load(SILENT)


@pytest.mark.parametrize(
    ("name", "model"), [("onnx", None), pytest.param("ollama", "all-minilm", marks=pytest.mark.services)]
)
def test_a_real_model_puts_like_near_like_and_takes_long_text(settings, name, model):
    embedder = opened(settings, embedder=name, embed_model=model)
    documents = [
        Document("net.py", "def open_socket(host, port): ...\n" * 500),
        Document("math.py", "def divide(a, b): ..."),
    ]
    vectors = np.array(embedder.embed_documents(documents))
    closeness = vectors @ embedder.embed_query("quotient of two numbers") / np.linalg.norm(vectors, axis=1)
    assert closeness[1] > closeness[0]
