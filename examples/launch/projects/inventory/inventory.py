import yaml


def count(text):
    return sum((yaml.safe_load(text) or {}).values())
