import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.projects import write_files
from tests.retrieval.shop import SHOP

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def root(tmp_path):
    return write_files(tmp_path / "shop", SHOP)


def test_search_prints_the_ranking_and_says_when_its_embedder_is_stopped(cli, root, monkeypatch):
    monkeypatch.setenv("REPOPILOT_EMBEDDER", "ollama")
    done = cli("search", root, "--issue-file", "-", "--k", "1", "--json", input="\ufeffconvert ignores the rate\r\n")
    found = json.loads(done.stdout)
    assert (found["mode"], found["files"]) == ("lexical", ["src/shop/money.py"])
    assert [(hit["symbol"], hit["start_line"], hit["end_line"]) for hit in found["results"]] == [("convert", 8, 9)]
    assert "ollama serve" in found["degraded"] and "ollama serve" in done.stderr


def test_index_prints_an_id_that_the_evaluation_alias_takes(cli):
    repository = cli("index", EXAMPLES / "buggy_calculator").stdout.split()[-1]
    alias = Path(sys.executable).with_name("repopilot-eval")
    command = [alias, repository, EXAMPLES / "benchmark.jsonl", "--k", "1", "--json"]
    report = json.loads(subprocess.run(command, capture_output=True).stdout)
    assert (report["recall_at_k"], report["mrr"]) == (1, 1)
    assert report["cases"][0]["retrieved_symbols"] == ["calculator.py::divide"]


def test_the_ablation_is_printed_for_people(cli):
    done = cli("eval", "retrieval", EXAMPLES / "benchmark.jsonl", "--repo", EXAMPLES / "buggy_calculator", "--ablation")
    assert "3 cases, lexical, K = " in done.stdout and "without title" in done.stdout and "depth 10" in done.stdout


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["search", "absent", "x"], "does not exist"),
        (["search", "shop"], "either a QUERY or --issue-file"),
        (["index", "shop/deploy"], "no Python files"),
        (["eval", "retrieval", EXAMPLES / "benchmark.jsonl", "--repo", "absent"], "neither a folder nor"),
    ],
)
def test_a_mistake_gets_one_paragraph(cli, root, arguments, cause):
    done = cli(*arguments, cwd=root.parent)
    assert done.returncode == 2 and cause in done.stderr.splitlines()[-1]
