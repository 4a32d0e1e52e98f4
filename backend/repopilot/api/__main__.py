"""Prints the OpenAPI document, from which the workbench's client is generated."""

import json

from repopilot.api.app import bare_app

if __name__ == "__main__":
    print(json.dumps(bare_app().openapi(), indent=2))
