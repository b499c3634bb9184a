"""Against a server on loopback that does what each prompt's last turn tells it to."""

import json
import threading
import time
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

import harness
from harness.errors import HarnessError
from harness.protocol import Failure, Prompt
from harness_plugins.openai import Options
from harness_plugins.openai.system import ChatEndpoint

KEY = "invented-key-0123456789"


def completion(text, ending="stop"):
    choice = {"message": {"role": "assistant", "content": text}, "finish_reason": ending}
    return {"choices": [choice], "usage": {"prompt_tokens": 11, "completion_tokens": 3}}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        turn, server = body["messages"][-1]["content"], self.server
        server.requests.append(({k.lower(): v for k, v in self.headers.items()}, body))
        server.times[turn].append(time.monotonic())
        script = server.scripts.get(turn)
        step = script.pop(0) if script else {}
        server.open.append(turn)
        server.most_open = max(server.most_open, len(server.open))
        time.sleep(step.get("sleep", 0))
        server.open.remove(turn)
        answer = step.get("body", completion(f" re: {turn}\n"))
        content = answer if isinstance(answer, bytes) else json.dumps(answer).encode()
        self.send_response(step.get("status", 200))
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", len(content))
        self.send_header("Retry-After", step.get("wait", 0.01))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *arguments):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 32

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.scripts, self.requests, self.times = {}, [], defaultdict(list)
        self.open, self.most_open = [], 0

    def handle_error(self, *arguments):  # a client that timed out has hung up
        pass

    def ask(self, *turns, **options):
        system = ChatEndpoint(Options(base_url=self.url, model="m", **options))
        return system.generate([Prompt(turn, (turn,), ("a fact",)) for turn in turns])


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("MY_KEY", f"{KEY}\n")
    with Server() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_the_request_and_what_is_recorded(server):
    server.scripts["long"] = [{"body": completion("and so", "length")}]
    hello, long = server.ask("hello", "long", prompt="{facts}", concurrency=1)
    assert server.requests[0][1] == {
        "model": "m",
        "messages": [
            {"role": "system", "content": "- a fact"},
            {"role": "user", "content": "hello"},
        ],
        "temperature": 0,
        "max_tokens": 128,
    }
    assert hello.text == "re: hello"
    assert (hello.extras["prompt_tokens"], hello.extras["completion_tokens"]) == (11, 3)
    assert (hello.extras["cut_by_length"], long.extras["cut_by_length"]) == (False, True)


def test_request_fields_can_be_added_and_removed(server):
    server.ask("hello", request='{"max_tokens": null, "max_completion_tokens": 9}')
    assert set(server.requests[0][1]) == {
        "model",
        "messages",
        "temperature",
        "max_completion_tokens",
    }


def test_retries_wait_as_long_as_the_server_asks(server):
    server.scripts["busy"] = [{"status": 429, "wait": 1}, {"status": 500}]
    assert server.ask("busy")[0].text == "re: busy"
    first, second, _ = server.times["busy"]
    assert second - first >= 1  # the client's own first wait is half a second at most


def test_concurrency_is_bounded_and_the_order_kept(server):
    turns = [str(i) for i in range(9)]
    server.scripts = {turn: [{"sleep": 0.3 if turn == "0" else 0.05}] for turn in turns}
    assert [reply.text for reply in server.ask(*turns, concurrency=3)] == [
        f"re: {t}" for t in turns
    ]
    assert 1 < server.most_open <= 3


@pytest.mark.parametrize(
    ("step", "reason"),
    [
        ({"status": 429, "body": {"error": {"message": "slow down"}}}, "HTTP 429: slow down"),
        ({"status": 500, "body": b""}, "HTTP 500: Internal Server Error"),
        ({"sleep": 3}, "within the timeout"),
        ({"body": completion("")}, "the reply is empty"),
        ({"body": completion(None, "content_filter")}, "content_filter"),
        ({"body": completion(" ", "length")}, "raise max_new_tokens"),
        ({"body": completion("half a", "error")}, "unfinished"),
        ({"body": {"choices": []}}, "not a chat completion"),
        ({"body": b""}, "not JSON"),
    ],
)
def test_a_failed_request_is_a_failure_and_the_rest_finish(server, step, reason):
    server.scripts["bad"] = [step]
    before, failure, after = server.ask("a", "bad", "b", retries=0, timeout=1.5)
    assert (before.text, after.text) == ("re: a", "re: b")
    assert isinstance(failure, Failure)
    assert reason in failure.reason


def test_a_wrong_key_or_address_stops_early(server):
    turns = [str(i) for i in range(30)]
    server.scripts = {turn: [{"status": 401}] for turn in turns}
    with pytest.raises(HarnessError, match="the key is missing or wrong"):
        server.ask(*turns, concurrency=1)
    assert len(server.requests) == 4
    server.shutdown()
    server.server_close()
    with pytest.raises(HarnessError, match=r"/v1: the connection failed.*refused"):
        server.ask(*turns, retries=0)


def test_only_the_named_variable_is_sent(server, monkeypatch):
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", "for-another-service")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Key: for-another-service")
    server.ask("a")
    server.ask("a", api_key_env="MY_KEY")
    assert "for-another-service" not in str(server.requests)
    assert [headers["authorization"] for headers, _ in server.requests] == [
        "Bearer none",
        f"Bearer {KEY}",
    ]


@pytest.mark.parametrize(
    "options",
    [
        {"api_key_env": KEY},
        {"api_key_env": KEY.replace("-", "_")},
        {"base_url": f"http://me:{KEY}@HOST/v1"},
        {"base_url": f"http://HOST/v1?key={KEY}"},
    ],
)
def test_a_key_in_the_wrong_place_is_refused_and_not_kept(server, tmp_path, options):
    options = {"base_url": server.url, "model": "m"} | options
    options["base_url"] = options["base_url"].replace("HOST", f"127.0.0.1:{server.server_port}")
    with pytest.raises(HarnessError, match="api_key_env") as error:
        harness.run("openai", options=options, out=tmp_path / "run")
    assert "0123456789" not in str(error.value) + all_text(tmp_path)


def test_resuming_asks_again_for_the_failures_alone_and_no_file_holds_the_key(server, tmp_path):
    lines = [{"id": turn, "history": turn, "facts": [], "response": "yes"} for turn in "abc"]
    data, folder = tmp_path / "test.jsonl", tmp_path / "run"
    data.write_text("\n".join(map(json.dumps, lines)))
    server.scripts["a"] = [{"body": completion(f"you sent {KEY}")}]
    server.scripts["b"] = [{"status": 400, "body": {"error": {"message": f"you sent {KEY}"}}}]
    options = {"base_url": server.url, "model": "m", "api_key_env": "MY_KEY"}
    with pytest.raises(HarnessError, match=r"b: HTTP 400: you sent \[key\]"):
        harness.run("openai", str(data), options=options, out=folder, score=False)
    result = harness.run(resume=folder)
    assert {turn: len(times) for turn, times in server.times.items()} == {"a": 1, "b": 2, "c": 1}
    assert result["totals"]["prompt_tokens"] == 33
    assert KEY not in all_text(folder)


def all_text(folder):
    return "".join(path.read_text() for path in folder.rglob("*") if path.is_file())
