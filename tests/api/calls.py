"""Short ways to call the API."""

import json
import threading
import time

from tests.scripted import CALCULATOR_ISSUE, plan_reply


def post(client, path, /, wait=True, **body):
    """The body of a good answer, once the task has stopped."""
    answer = client.post(f"/api{path}", json=body, params={"wait": wait})
    assert answer.is_success, answer.text
    return answer.json()


def start(client, root, wait=True, **body):
    repository = post(client, "/repositories", path=str(root))
    return post(client, f"/repositories/{repository['id']}/tasks", wait, **{"issue": CALCULATOR_ISSUE} | body)


def approve(client, task):
    return post(client, f"/tasks/{task['id']}/approve", hash=task["pending"]["hash"], automatic=True)


def refusal(answer):
    assert set(answer.json()) == {"code", "error", "explanation"}
    return answer.status_code, answer.json()["code"]


def events(client, path, **params):
    with client.stream("GET", f"/api{path}/events", params=params) as stream:
        assert stream.headers["content-type"].startswith("text/event-stream")
        yield from (json.loads(line[5:]) for line in stream.iter_lines() if line.startswith("data:"))


def settled(client, task):
    """The task, once it has stopped running."""
    list(events(client, f"/tasks/{task['id']}"))
    return client.get(f"/api/tasks/{task['id']}").json()


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


class SlowPlan:
    """A scripted reply that does not come until `release` is set."""

    def __init__(self):
        self.asked, self.release = threading.Semaphore(0), threading.Event()

    def __call__(self, _):
        self.asked.release()
        assert self.release.wait(120)
        return plan_reply("calculator.py")

    def await_question(self):
        assert self.asked.acquire(timeout=60)
