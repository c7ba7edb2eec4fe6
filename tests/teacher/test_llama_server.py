"""A chat teacher against a real llama-server. LLAMA_SERVER names the program, and LLAMA_MODEL any chat model's GGUF file.

A small model gets the facts wrong, so these tests check the protocol alone.
"""

import http.client
import os
import socket
import subprocess
import time
from contextlib import closing, suppress

import pytest
from helpers import read_jsonl, run_command, write_jsonl

from uie_distill import UserError

pytestmark = pytest.mark.llama

KEY = "key-of-the-test-server"
TEXTS = ["Kafka was born in Prague.", "Mozart was born in Salzburg."]


def wait_until_healthy(process, port, timeout=120):
    deadline = time.monotonic() + timeout
    while process.poll() is None and time.monotonic() < deadline:
        with suppress(OSError), closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
            connection.request("GET", "/health")
            if connection.getresponse().status == 200:
                return
        time.sleep(0.2)
    pytest.fail("llama-server did not start")


@pytest.fixture(scope="module")
def server_url():
    if not {"LLAMA_SERVER", "LLAMA_MODEL"} <= os.environ.keys():
        pytest.skip("set LLAMA_SERVER and LLAMA_MODEL")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    arguments = [os.environ["LLAMA_SERVER"], "-m", os.environ["LLAMA_MODEL"], "--host", "127.0.0.1", "--port", str(port)]
    arguments += ["-t", "1", "-c", "2048", "-np", "1", "--no-webui", "--api-key", KEY]
    with subprocess.Popen(arguments, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            wait_until_healthy(process, port)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            process.terminate()


@pytest.fixture
def label(server_url, tmp_path, monkeypatch):
    """label(texts, **changes) returns the answers of a trial."""
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    entities = [{"id": 0, "label": "person", "start_offset": 0, "end_offset": 6}]
    entities.append({"id": 1, "label": "city", "start_offset": 19, "end_offset": 29})
    relations = [{"from_id": 0, "to_id": 1, "type": "birthplace"}]
    gold_path = write_jsonl(
        tmp_path / "gold.jsonl", [{"text": "Darwin was born in Shrewsbury.", "entities": entities, "relations": relations}]
    )

    def run(texts, **changes):
        (tmp_path / "texts.txt").write_text("\n".join(texts))
        options = {"gold_path": gold_path, "dev_path": gold_path, "unlabeled_path": tmp_path / "texts.txt"}
        options |= {"chat_model": "any", "chat_url": server_url, "chat_max_tokens": 120, "chat_concurrency": 1}
        directory = run_command("distill", trial=len(texts), save_dir=tmp_path / "out", **options | changes)
        return read_jsonl(directory / "teacher_outputs.jsonl")

    return run


def test_answers_are_recorded_with_their_tokens(label):
    answers = label(TEXTS)
    assert [answer["text"] for answer in answers] == TEXTS
    assert all(answer["usage"]["completion_tokens"] > 0 for answer in answers)
    assert any(answer["result"] for answer in answers)


def test_a_reply_that_is_cut_off_is_no_answer(label, caplog):
    assert label(TEXTS[:1], chat_max_tokens=3) == []
    assert "cut off" in caplog.text


def test_a_text_beyond_the_context_is_no_answer(label, caplog):
    assert label(["Prague " * 3000], max_sentences=0) == []
    assert "exceed_context_size_error" in caplog.text


def test_a_wrong_key_stops_the_job(label, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "another-key")
    with pytest.raises(UserError, match="Set OPENAI_API_KEY"):
        label(TEXTS)
