"""Loopback servers that speak Ollama's and Gemini's protocols for a scripted model."""

import json

from repopilot.llm.provider import Request
from tests.scripted import OpenAIHandler

INSTALLED = {"gemma4:e4b": ("gemma", "8.0B"), "coder:latest": ("llama", "14.8B"), "all-minilm:latest": ("bert", "22M")}


class OllamaHandler(OpenAIHandler):
    def do_GET(self):  # noqa: N802
        models = [{"name": n, "details": {"family": f, "parameter_size": size}} for n, (f, size) in INSTALLED.items()]
        self.answer(200 if self.path == "/api/tags" else 404, json.dumps({"models": models}))

    def do_POST(self):  # noqa: N802
        if self.path != "/api/pull":
            return super().do_POST()
        name = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["model"]
        layers = [{"digest": d, "completed": n, "total": 10} for d, n in (("a", 4), ("a", 10), ("b", 10))]
        events = [{"error": "file does not exist"}] if name == "missing" else [*layers, {"status": "success"}]
        return self.answer(200, "".join(json.dumps(event) + "\n" for event in events))

    def request_in(self, body):
        limit = body["options"]["num_predict"]
        return Request(purpose="plan", messages=body["messages"], max_tokens=limit, json_schema=body.get("format"))

    def events(self, reply):
        counts = {"prompt_eval_count": reply.input_tokens, "eval_count": reply.output_tokens}
        yield json.dumps({"message": {"content": reply.text}}, ensure_ascii=False) + "\n"
        yield json.dumps({"done": True, "done_reason": "length" if reply.cut_off else "stop"} | counts) + "\n"


class GeminiHandler(OpenAIHandler):
    ending = None

    def request_in(self, body):
        turns = [body["systemInstruction"] | {"role": "system"}, *body["contents"]]
        config = body["generationConfig"]
        return Request(
            purpose="plan",
            messages=[
                {"role": t["role"].replace("model", "assistant"), "content": t["parts"][0]["text"]} for t in turns
            ],
            max_tokens=config["maxOutputTokens"],
            json_schema=config.get("responseJsonSchema"),
        )

    def events(self, reply):
        ending = self.ending or ("MAX_TOKENS" if reply.cut_off else "STOP")
        usage = {"promptTokenCount": reply.input_tokens, "candidatesTokenCount": reply.output_tokens}
        for event in (
            {"candidates": [{"content": {"role": "model", "parts": [{"text": reply.text}]}}]},
            {"candidates": [{"finishReason": ending}], "usageMetadata": usage},
        ):
            yield f"data: {json.dumps(event)}\n\n"
