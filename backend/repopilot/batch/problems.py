"""What is wrong with a field of a user's file, in a few words that never quote its value, which may be a key."""

from pydantic_core import ErrorDetails


def reason(problem: ErrorDetails) -> str:
    field = ".".join(map(str, problem["loc"]))
    match problem["type"]:
        case "missing":
            return f"`{field}` is missing"
        case "extra_forbidden":
            return f"`{field}` is not a field that RepoPilot takes"
        case "model_type":
            return f"{f'`{field}`' if field else 'it'} must be a JSON object"
        case _:
            return f"`{field}`: {problem['msg'].removeprefix('Value error, ').rstrip('.')}"
