"""Replies of a scripted setup agent."""

import json


def move(action, command, thought="Next."):
    return json.dumps({"thought": thought, "action": action, "command": command})
