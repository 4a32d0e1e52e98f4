"""Load time, speed and peak memory of the embedded model under each runtime and quantisation, in one run.

    python evals/models/runtimes.py llama.cpp:Q8_0 llama.cpp:Q4_0 mistralrs:Q4K

mistralrs is the baseline, and is no dependency: install it to compare. Converted files are kept in --work.
"""

import argparse
import inspect
import multiprocessing
import resource
import tempfile
import textwrap
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from repopilot.domain.monitor import SILENT
from repopilot.llm import hub
from repopilot.llm.choice import choose_model, open_provider
from repopilot.llm.embedded.conversion import convert
from repopilot.llm.embedded.runtime import DEFAULT_MODEL
from repopilot.llm.provider import Message, Request
from repopilot.settings import Settings

PROMPT = inspect.getsource(textwrap.dedent) + "\nExplain this function line by line."
REPLY_TOKENS = 40


def llama_cpp(folder, quantisation, work):
    settings = Settings(home=work, provider="embedded", llm_model=str(work / f"{quantisation}.gguf"))
    provider = open_provider(choose_model(settings), settings)

    def ask(text, tokens):
        messages = (Message(role="user", content=text),)
        reply = provider.complete(Request(purpose="plan", messages=messages, max_tokens=tokens, temperature=0), SILENT)
        return reply.input_tokens, reply.output_tokens

    return ask


def mistral_rs(folder, quantisation, work):
    from mistralrs import ChatCompletionRequest, Runner, Which

    runner = Runner(Which.Plain(model_id=str(folder)), in_situ_quant=quantisation, max_seqs=1, token_source="none")

    def ask(text, tokens):
        messages = [{"role": "user", "content": text}]
        request = ChatCompletionRequest(messages=messages, model="default", max_tokens=tokens, temperature=0)
        usage = runner.send_chat_completion_request(request).usage
        return usage.prompt_tokens, usage.completion_tokens

    return ask


def measure(runtime, folder, quantisation, work):
    """The last call finds its prompt in the cache, so it times the reply alone."""
    start = time.monotonic()
    ask = {"llama.cpp": llama_cpp, "mistralrs": mistral_rs}[runtime](folder, quantisation, work)
    ask("Hello.", 1)
    loaded = time.monotonic()
    read, _ = ask(PROMPT, 1)
    prompted = time.monotonic()
    _, written = ask(PROMPT, REPLY_TOKENS)
    speeds = f"{read / (prompted - loaded):.0f} | {written / (time.monotonic() - prompted):.1f}"
    gigabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    return f"| {runtime} | {quantisation} | {loaded - start:.0f} s | {speeds} | {gigabytes:.1f} GB |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("variants", nargs="+", metavar="RUNTIME:QUANTISATION")
    parser.add_argument("--work", type=Path, default=Path(tempfile.gettempdir()) / "repopilot-runtimes")
    arguments = parser.parse_args()
    work, folder = arguments.work.resolve(), hub.download(DEFAULT_MODEL, ["*.json", "*.safetensors"])
    print("| Runtime | Weights | Load | Prompt tokens/s | Reply tokens/s | Peak memory |\n|---|---|---|---|---|---|")
    for runtime, quantisation in (variant.split(":") for variant in arguments.variants):
        if runtime == "llama.cpp" and not (file := work / f"{quantisation}.gguf").exists():
            work.mkdir(parents=True, exist_ok=True)
            convert(folder, file, quantisation, SILENT)
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            print(process.submit(measure, runtime, folder, quantisation, work).result(), flush=True)


if __name__ == "__main__":
    main()
