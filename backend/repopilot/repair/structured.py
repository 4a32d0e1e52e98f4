"""Replies in JSON: flat schemas, which every server takes, and reading what comes back."""

import json
from collections.abc import Iterable
from typing import Annotated, TypeVar

from pydantic import BaseModel, BeforeValidator, JsonValue, StringConstraints, ValidationError

from repopilot.domain.errors import Refusal
from repopilot.repair.fences import without_thinking

Schema = dict[str, JsonValue]
Shape = TypeVar("Shape", bound=BaseModel)

Words = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
Texts = Annotated[list[str], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]
"""A small model is asked for one text, since it puts debris in a list that it did not mean to open."""

TEXT: Schema = {"type": "string"}
SENTENCE: Schema = {"type": "string", "minLength": 1, "maxLength": 300}
"""Bounded, since a small model that starts to repeat itself does not stop."""


def record(**fields: Schema) -> Schema:
    """A model writes the fields in this order, so whatever it should think of first goes first."""
    return {"type": "object", "properties": dict(fields), "required": list(fields), "additionalProperties": False}


def one_of(values: Iterable[str]) -> Schema:
    return {"type": "string", "enum": list(dict.fromkeys(values))}


def several(item: Schema, least: int, most: int) -> Schema:
    return {"type": "array", "items": item, "minItems": least, "maxItems": most}


def read_json(reply: str, shape: type[Shape]) -> Shape:
    """The reply's first JSON object, whatever a server that ignores schemas lets the model put around it."""
    text = without_thinking(reply)
    try:
        value, _ = json.JSONDecoder(strict=False).raw_decode(text, max(text.find("{"), 0))
        # Through bytes, since JSON can spell half a surrogate pair, which no later step could store or print.
        return shape.model_validate_json(json.dumps(value, ensure_ascii=False).encode(errors="replace"))
    except ValidationError as error:
        problems = "; ".join(f"{'.'.join(map(str, p['loc'])) or 'reply'}: {p['msg']}" for p in error.errors()[:4])
        raise Refusal(f"Its JSON has the wrong shape ({problems}).") from None
    except (ValueError, RecursionError) as error:
        raise Refusal(f"It is not a JSON object ({error}).") from None
