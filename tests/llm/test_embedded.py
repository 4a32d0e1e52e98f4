"""The embedded provider's whole path, on a tiny model with random weights."""

import json
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
from gguf.vocab import bytes_to_unicode

from repopilot.domain.errors import ProviderFault
from repopilot.domain.monitor import SILENT
from repopilot.llm import hub
from repopilot.llm.choice import choose_model, diagnose, open_provider
from repopilot.llm.provider import Message, Request
from repopilot.llm.providers.embedded.weights import ready_file
from repopilot.settings import SettingsSource

pytest.importorskip("xllamacpp", reason="it has no wheel for this platform")

WIDTH = 64
REQUEST = Request(
    purpose="plan",
    messages=(Message(role="user", content="Name a colour."),),
    max_tokens=400,
    json_schema={"type": "string", "enum": ["red", "blue"]},
    temperature=0,
)


@pytest.fixture
def folder(tmp_path):
    vocabulary = [*bytes_to_unicode().values(), "ab"]
    size = len(vocabulary) + 1
    matrices = ["self_attn.q", "self_attn.k", "self_attn.v", "self_attn.o", "mlp.gate", "mlp.up", "mlp.down"]
    shapes = {
        "embed_tokens": (size, WIDTH),
        **{f"layers.0.{name}_proj": (WIDTH, WIDTH) for name in matrices},
        **dict.fromkeys(["norm", "layers.0.input_layernorm", "layers.0.post_attention_layernorm"], (WIDTH,)),
    }
    header, data, random = {}, b"", np.random.default_rng(0)
    for name, shape in shapes.items():
        weights = random.normal(size=shape, scale=0.1).astype(np.float16).tobytes()
        header[f"model.{name}.weight"] = {
            "dtype": "F16",
            "shape": shape,
            "data_offsets": [len(data), len(data + weights)],
        }
        data += weights
    documents = {
        "config.json": {
            "model_type": "llama",
            "vocab_size": size,
            "hidden_size": WIDTH,
            "intermediate_size": WIDTH,
            "num_hidden_layers": 1,
            "num_attention_heads": 1,
            "max_position_embeddings": 1024,
            "rms_norm_eps": 1e-5,
            "bos_token_id": size - 1,
            "eos_token_id": size - 1,
        },
        "tokenizer.json": {
            "pre_tokenizer": {"type": "ByteLevel"},
            "model": {"vocab": {token: number for number, token in enumerate(vocabulary)}, "merges": ["a b"]},
            "added_tokens": [{"id": size - 1, "content": "<|im_end|>", "special": True}],
        },
    }
    folder = tmp_path / "tiny"
    folder.mkdir()
    for name, document in documents.items():
        (folder / name).write_text(json.dumps(document))
    index = json.dumps(header).encode()
    (folder / "model.safetensors").write_bytes(len(index).to_bytes(8, "little") + index + data)
    return folder


def embedded(model):
    settings = SettingsSource().load(provider="embedded", llm_model=str(model), llm_context_tokens=1024)
    return choose_model(settings), settings


def test_a_folder_of_safetensors_is_converted_once_and_answers_within_the_schema(folder, settings, capfd):
    reply = open_provider(*embedded(folder)).complete(REQUEST, SILENT)
    assert "red" in reply.text or "blue" in reply.text
    (kept,) = (settings.home / "cache/models").iterdir()
    made = kept.stat().st_mtime_ns
    assert open_provider(*embedded(folder)).complete(REQUEST, SILENT).text == reply.text
    assert open_provider(*embedded(kept)).complete(REQUEST, SILENT).text == reply.text
    assert kept.stat().st_mtime_ns == made
    assert capfd.readouterr() == ("", "")


def test_another_architecture_is_refused_with_the_way_to_run_it(folder):
    (folder / "config.json").write_text('{"model_type": "mamba"}')
    with pytest.raises(ProviderFault, match=r"mamba.*GGUF build"):
        open_provider(*embedded(folder)).complete(REQUEST, SILENT)


@pytest.mark.parametrize("key", ["rope_scaling", "rope_parameters"])
def test_a_model_with_scaled_positions_is_not_converted_without_them(folder, key):
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {key: {"rope_type": "llama3", "factor": 32}}))
    with pytest.raises(ProviderFault, match="GGUF build"):
        open_provider(*embedded(folder)).complete(REQUEST, SILENT)


def test_damaged_weights_are_named_and_leave_nothing_behind(folder, settings):
    (folder / "model.safetensors").write_bytes(b"not weights")
    with pytest.raises(ProviderFault, match="Cannot convert"):
        open_provider(*embedded(folder)).complete(REQUEST, SILENT)
    assert not list((settings.home / "cache/models").iterdir())


def test_a_damaged_gguf_file_is_named(tmp_path):
    (tmp_path / "bad.gguf").write_bytes(b"not a model")
    with pytest.raises(ProviderFault, match=r"cannot load .*bad\.gguf"):
        open_provider(*embedded(tmp_path / "bad.gguf")).complete(REQUEST, SILENT)


def test_a_missing_folder_is_named(tmp_path):
    assert "does not exist" in diagnose(*embedded(tmp_path / "absent")).message


def test_too_little_memory_is_found_before_anything_is_downloaded(monkeypatch):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=1e9))
    assert "1.0 GB is free" in diagnose(*embedded("maker/Model-8B")).message


@pytest.mark.parametrize(
    ("build", "file"), [("Q6_K", "m-Q6_K.gguf"), ("q6_k_l", "m-Q6_K_L.gguf"), ("F16", "z.f16-00001-of-00002.gguf")]
)
def test_a_builds_name_means_that_build_alone(tmp_path, store, monkeypatch, build, file):
    others = ["a-Q6_K_XL.gguf", "a-BF16.gguf", "mmproj-F16.gguf", "z.f16-00002-of-00002.gguf"]
    for name in (file, *others):
        (tmp_path / name).touch()
    monkeypatch.setattr(hub, "downloaded", lambda *_: tmp_path)
    assert ready_file(f"maker/m-GGUF:{build}", store).name == file
