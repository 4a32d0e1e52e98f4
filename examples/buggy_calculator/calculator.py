def divide(left: float, right: float) -> float:
    return left / right


def add(left: float, right: float) -> float:
    return left + right


def average(values: list[float]) -> float:
    return divide(sum(values), len(values))
