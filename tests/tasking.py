"""Starting lesson 23's servers, and talking to them."""

from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path

import pytest

from tests.waiting import wait_until
from wirelab import answer, start_server, stateless
from wirelab.wire.extensions import TASKS

FAREWATCH = files("wirelab.props.farewatch") / "server.py"
FIXTURES = Path(__file__).with_name("task_fixtures.py")
CAN = {"extensions": {TASKS: {}}, "elicitation": {}}


@contextmanager
def serving(file, folder):
    """It keeps its data in this folder, and so does `set_fare` until the block ends."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FAREWATCH_DIR", str(folder))
        server = start_server(file, name=str(folder), quiet=True)
        try:
            yield server
        finally:
            server.stop()


class User:
    def __init__(self, http, server, name="ada", capabilities=CAN):
        self.http, self.server, self.capabilities = http, server, capabilities
        self.headers = {"Authorization": f"Bearer made-up-for-{name}"}

    def post(self, method, **params):
        request = stateless(method, params, capabilities=self.capabilities)
        return self.http.post(self.server.url, headers=request["headers"] | self.headers, json=request["json"])

    def send(self, method, **params):
        """The result, or the error."""
        message = answer(self.post(method, **params))
        return message.get("result") or message["error"]

    def call(self, name, **arguments):
        return self.send("tools/call", name=name, arguments=arguments)

    def start(self, name, **arguments):
        return self.call(name, **arguments)["taskId"]

    def get(self, task_id):
        return self.send("tasks/get", taskId=task_id)

    def respond(self, task_id, **responses):
        return self.send("tasks/update", taskId=task_id, inputResponses=responses)

    def poll(self, task_id):
        """The task, once it is no longer working."""
        wait_until(lambda: self.get(task_id)["status"] != "working", 60)
        return self.get(task_id)
