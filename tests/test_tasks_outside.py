"""Lesson 23's extension, as the official conformance suite, MCP Inspector and FastMCP's client find it."""

import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.tasking import FAREWATCH, FIXTURES, serving
from tests.waiting import wait_until
from wirelab.props.farewatch.airline import set_fare

pytestmark = pytest.mark.outside
# Scenario -> its checks, not counting the one of the wire's schema that the suite adds to each.
SCENARIOS = {
    "tasks-lifecycle": 8,
    "tasks-capability-negotiation": 4,
    "tasks-wire-fields": 3,
    "tasks-request-state-removal": 2,
    "tasks-mrtr-input": 3,
    "tasks-request-headers": 4,
    "tasks-dispatch-and-envelope": 8,
    "tasks-required-task-error": 2,
    "tasks-mrtr-composition": 1,
}
ALWAYS_SKIPPED = "tasks-status-notifications"  # it sends no request; nor has the extension that optional part
FASTMCP_CLIENT = """
import asyncio, sys
import fastmcp, fastmcp_tasks  # without the second, it declares no extension

async def choose(message, form, params, context):
    return {"id_volo": "FL-102"}

async def main():
    async with fastmcp.Client(sys.argv[1], auth="made-up-for-ada", elicitation_handler=choose) as client:
        print((await client.call_tool("avvisami", {"id_volo": "FL-101", "limite": 100})).content[0].text)

asyncio.run(main())
"""


@pytest.fixture
def run(program, tmp_path):
    """Run a command with a cleared environment."""
    path = os.pathsep.join([str(Path(program("node")).parent), os.defpath])
    env = {"HOME": str(tmp_path), "PATH": path, "DO_NOT_TRACK": "1", "FASTMCP_CHECK_FOR_UPDATES": "off"}
    return lambda *command: subprocess.run(
        command, cwd=tmp_path, env=env, input="", capture_output=True, encoding="utf-8", timeout=180
    )


@pytest.fixture(scope="class")
def server(tmp_path_factory):
    with serving(FIXTURES, tmp_path_factory.mktemp("fixtures")) as server:
        yield server


class TestConformance:
    @pytest.fixture
    def checks(self, run, program, tmp_path):
        def checks(server, scenario):
            options = ["--url", server.url, "--scenario", scenario, "--timeout", "120000", "--output-dir", "results"]
            done = run(program("conformance"), "server", *options)
            reports = list(tmp_path.glob("results/*/checks.json"))
            assert len(reports) == 1, done.stdout + done.stderr
            return json.loads(reports[0].read_text(encoding="utf-8"))

        return checks

    @pytest.mark.parametrize("scenario", SCENARIOS)
    def test_scenario(self, server, checks, scenario):
        before, found = len(server.traffic()), checks(server, scenario)
        assert [check for check in found if check["status"] != "SUCCESS"] == []
        assert len(found) == SCENARIOS[scenario] + 1
        # Each really met a task, or the refusal of one.
        met = server.traffic()[before:]
        assert any(each.result.get("resultType") == "task" or each.error.get("code") == -32021 for each in met)

    def test_the_one_other_scenario_tests_nothing(self, server, checks, run, program):
        listed = {word for word in run(program("conformance"), "list").stdout.split() if word.startswith("tasks-")}
        assert listed == {*SCENARIOS, ALWAYS_SKIPPED}
        assert [check["status"] for check in checks(server, ALWAYS_SKIPPED)] == ["SKIPPED"]


@pytest.fixture
def watch_with(run, tmp_path):
    """Run a client of FareWatch, and change FL-101's fare once it has polled. Gives its output, and what it sent."""

    def watch_with(command, euro):
        with serving(FAREWATCH, tmp_path) as server, ThreadPoolExecutor() as pool:
            set_fare("FL-101", 120)
            set_fare("FL-102", 99)
            client = pool.submit(run, *command(server.url))
            wait_until(lambda: client.done() or any(each.method == "tasks/get" for each in server.traffic()))
            set_fare("FL-101", euro)
            done = client.result()
            assert done.returncode == 0, done.stdout + done.stderr
            return done.stdout, [exchange.method for exchange in server.traffic()]

    return watch_with


def test_inspector_sees_a_task_through(watch_with, program):
    options = ["--stored-auth-only", "--format", "json", "--protocol-era", "modern", "--method", "tools/call"]
    options += ["--header", "Authorization: Bearer made-up-for-ada"]
    options += ["--tool-name", "avvisami", "--tool-arg", "id_volo=FL-101", "limite=100"]
    said, sent = watch_with(lambda url: [program("mcp-inspector"), "--cli", url, *options], 95)
    assert json.loads(said)["result"]["content"][0]["text"] == "FL-101 is down to 95 EUR."
    assert sent.count("tools/call") == 1 and "tasks/get" in sent


def test_fastmcp_sees_a_task_through_and_answers_its_question(watch_with):
    python = os.environ.get("FASTMCP_TASKS_PYTHON") or pytest.skip("FASTMCP_TASKS_PYTHON names no Python")
    said, sent = watch_with(lambda url: [python, "-c", FASTMCP_CLIENT, url], None)
    assert said.strip() == "FL-102 is down to 99 EUR."
    assert (sent.count("tools/call"), sent.count("tasks/update")) == (1, 1)
