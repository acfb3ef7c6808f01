"""What lesson 23 promises of its server, and of the extension that learners copy from it."""

import re
import sqlite3
import time
from contextlib import closing
from datetime import datetime
from importlib.resources import files

import httpx
import pytest

from tests import test_schema
from tests.tasking import FAREWATCH, FIXTURES, User, serving
from tests.waiting import wait_until
from wirelab import answer, open_session
from wirelab.props.farewatch.airline import folder, set_fare
from wirelab.props.farewatch.tasks import MOST_UNFINISHED
from wirelab.rules.rulebook import findings
from wirelab.wire.client import rpc
from wirelab.wire.extensions import TASK_METHODS, TASKS

pytestmark = pytest.mark.slow
INSTEAD = {"action": "accept", "content": {"id_volo": "FL-102"}}


def saved():
    with closing(sqlite3.connect(folder() / "tasks.sqlite")) as db:
        return db.execute("SELECT count(*) FROM tasks").fetchone()[0]


def text_of(result):
    return result["content"][0]["text"]


def watch(user, limit=100):
    return user.start("avvisami", id_volo="FL-101", limite=limit)


def stuck(user):
    task = watch(user)
    set_fare("FL-101", None)
    assert user.poll(task)["status"] == "input_required"
    return task


# Each lasts for one class, since `set_fare` and `saved` know one folder at a time.
@pytest.fixture(scope="class")
def server(tmp_path_factory):
    with serving(FAREWATCH, tmp_path_factory.mktemp("farewatch")) as server:
        yield server


@pytest.fixture(scope="class")
def user(http, tmp_path_factory):
    with serving(FIXTURES, tmp_path_factory.mktemp("fixtures")) as server:
        yield User(http, server)


class TestFareWatch:
    @pytest.fixture
    def ada(self, http, server):
        set_fare("FL-101", 120)
        set_fare("FL-102", 99)
        return User(http, server)

    @pytest.mark.parametrize(
        ("arguments", "says"),
        [
            ({"id_volo": "FL-101"}, "limite"),
            ({"id_volo": "FL-101", "limite": 0}, "greater than 0"),
            ({"id_volo": 101, "limite": 100}, "id_volo"),
            ({"id_volo": "FL-999", "limite": 100}, "no flight 'FL-999'"),
        ],
    )
    def test_bad_arguments_make_no_task(self, ada, arguments, says):
        before, result = saved(), ada.call("avvisami", **arguments)
        assert (result["resultType"], result["isError"], saved()) == ("complete", True, before)
        assert says in text_of(result)

    def test_a_client_without_the_extension_gets_no_task(self, ada, http, server):
        before, plain = saved(), User(http, server, capabilities={})
        assert text_of(plain.call("avvisami", id_volo="FL-101", limite=120)) == "FL-101 is down to 120 EUR."
        assert plain.call("avvisami", id_volo="FL-101", limite=119)["code"] == -32021
        assert saved() == before

    def test_nor_does_one_of_the_older_revision(self, ada, server):
        with httpx.Client(trust_env=False, timeout=60, headers=ada.headers) as http:
            session = open_session(http, server.url, {"extensions": {TASKS: {}}})
            call = rpc("tools/call", {"name": "avvisami", "arguments": {"id_volo": "FL-101", "limite": 100}})
            result = answer(http.post(server.url, headers=session, json=call))["result"]
            poll = answer(http.post(server.url, headers=session, json=rpc("tasks/get", {"taskId": watch(ada)}, 2)))
        assert result["isError"] and "2026-07-28" in text_of(result)
        assert poll["error"]["code"] == -32601

    def test_only_the_owner_can_tell_that_a_task_exists(self, ada, http, server):
        task, bruno = stuck(ada), User(http, server, "bruno")
        params = {"inputResponses": {"instead": INSTEAD}}
        for method in TASK_METHODS:
            refusal = bruno.send(method, taskId=task, **params)
            assert refusal["code"] == -32602 and refusal == bruno.send(method, taskId="0" * 32, **params)
            assert User(http, server, "nobody").post(method, taskId=task, **params).status_code == 401
        assert ada.get(task)["status"] == "input_required"

    def test_tasks_of_every_status_survive_a_kill(self, ada, server):
        done, cancelled = watch(ada, 110), watch(ada)
        ada.send("tasks/cancel", taskId=cancelled)
        set_fare("FL-101", 110)
        ada.poll(done)
        asking = stuck(ada)
        before = [ada.get(task) for task in (done, cancelled, asking)]
        set_fare("FL-101", 120)
        working = watch(ada)
        server.stop()
        set_fare("FL-101", 90)
        server.restart()
        assert text_of(ada.poll(working)["result"]) == "FL-101 is down to 90 EUR."
        assert [ada.get(task) for task in (done, cancelled, asking)] == before
        ada.respond(asking, instead=INSTEAD)  # her choice stands, though FL-101 is back on sale
        assert text_of(ada.poll(asking)["result"]) == "FL-102 is down to 99 EUR."

    def test_only_the_first_response_to_an_open_question_counts(self, ada):
        task = stuck(ada)
        set_fare("FL-102", 150)
        assert ada.respond(task, instead={"action": "maybe"})["code"] == -32602
        ada.respond(task, other=INSTEAD)
        assert ada.get(task)["status"] == "input_required"
        ada.respond(task, instead=INSTEAD)
        ada.respond(task, instead={"action": "decline"})
        wait_until(lambda: ada.get(task).get("statusMessage") == "FL-102 is at 150 EUR.", 60)
        set_fare("FL-102", 100)
        assert text_of(ada.poll(task)["result"]) == "FL-102 is down to 100 EUR."

    @pytest.mark.parametrize(
        ("response", "says"),
        [
            ({"action": "decline"}, "chose to decline"),
            ({"action": "accept"}, "does not fit the form"),
            ({"action": "accept", "content": {"id_volo": "FL-101"}}, "FL-101 has sold out."),
        ],
    )
    def test_a_response_that_is_no_help_is_a_tool_error(self, ada, response, says):
        ada.respond(task := stuck(ada), instead=response)
        ended = ada.poll(task)
        assert (ended["status"], ended["result"]["isError"]) == ("completed", True) and says in text_of(ended["result"])

    @pytest.mark.parametrize("declared", [{}, {"elicitation": {"url": {}}}])
    def test_a_client_that_cannot_show_a_form_is_sent_none(self, ada, declared):
        ada.capabilities = {"extensions": {TASKS: {}}} | declared
        task = watch(ada)
        set_fare("FL-101", None)
        ended = ada.poll(task)
        assert (ended["status"], ended["error"]["code"]) == ("failed", -32021)

    def test_one_owner_can_have_only_so_many(self, ada, http, server):
        bruno = User(http, server, "bruno")
        tasks = [watch(bruno) for _ in range(MOST_UNFINISHED)]
        assert "unfinished tasks" in text_of(bruno.call("avvisami", id_volo="FL-101", limite=100))
        assert watch(ada)
        bruno.send("tasks/cancel", taskId=tasks[0])
        assert watch(bruno)

    @pytest.mark.skipif(not test_schema.SCHEMAS, reason="set MCP_SCHEMA_DIR")
    def test_each_status_fits_the_schema_and_the_rulebook(self, ada, http, server):
        start = len(server.traffic())
        ada.get(cancelled := watch(ada))
        ada.send("tasks/cancel", taskId=cancelled)
        mute = User(http, server, capabilities={"extensions": {TASKS: {}}})
        failed = watch(mute)
        ada.respond(answered := stuck(ada), instead=INSTEAD)
        ada.poll(cancelled), mute.poll(failed), ada.poll(answered)
        traffic = server.traffic()[start:]
        assert len({exchange.result["status"] for exchange in traffic if exchange.method == "tasks/get"}) == 5
        assert [fault for *_, fault in test_schema.judge(traffic) if fault] == []
        assert [found.text for found in findings(traffic) if found.side == "server"] == []


class TestExtension:
    def test_a_result_does_not_undo_a_cancellation_that_came_in_mid_call(self, user):
        task = user.start("finish_on_cue")
        wait_until((folder() / "begun").exists, 60)
        user.send("tasks/cancel", taskId=task)
        (folder() / "cue").touch()
        user.poll(user.start("failing_job"))  # in a later round, so that call has returned
        assert user.get(task)["status"] == "cancelled" and "result" not in user.get(task)

    def test_a_cancellation_does_not_undo_a_result(self, user):
        ended = user.poll(task := user.start("slow_compute", seconds=0.01))
        user.send("tasks/cancel", taskId=task)
        assert ended["status"] == "completed" and user.get(task) == ended

    def test_a_crash_ends_one_task_and_keeps_its_text_in_the_log(self, user):
        ended = user.poll(user.start("crash"))
        assert ended["result"]["isError"] and "for the log only" not in str(ended)
        assert "for the log only" in user.server.log_text()
        assert user.poll(user.start("ask_wrongly"))["error"]["code"] == -32603
        assert user.poll(user.start("slow_compute", seconds=0.01))["status"] == "completed"


def test_a_copy_of_the_four_files_expires_its_tasks(http, tmp_path):
    """The copy is made as the lesson says, and has nothing else of the project's."""
    sources = {"copied_server.py": FIXTURES.read_text(encoding="utf-8") + "\ntasks.ttl_ms = 1500\n"}
    for name in ["tasks.py", "worker.py", "store.py", "later.py"]:
        sources[name] = (files("wirelab.props.farewatch") / name).read_text(encoding="utf-8")
    for name, source in sources.items():
        source = re.sub(r"wirelab\.props\.farewatch\.(?=tasks|worker|store|later)", "", source)
        assert name == "copied_server.py" or not re.search("wirelab|travel_mcp", source)
        (tmp_path / name).write_text(source, encoding="utf-8")
    with serving(tmp_path / "copied_server.py", tmp_path) as server:
        user = User(http, server)
        handles = [user.call("slow_compute", seconds=600), user.call("failing_job"), user.call("multi_input")]
        for handle in handles:
            wait_until(lambda handle=handle: user.get(handle["taskId"]).get("code") == -32602, 60)
            assert time.time() >= datetime.fromisoformat(handle["createdAt"]).timestamp() + handle["ttlMs"] / 1000
        wait_until(lambda: saved() == 0, 60)
