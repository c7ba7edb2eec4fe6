"""A chat teacher against a stand-in server that fails as real ones do."""

import json
import threading
import time
import traceback
from email.utils import formatdate
from functools import partial

import pytest
from chat_server import ChatServer, Response, build_completion, build_error
from helpers import read_jsonl, run_command, start_command, write_jsonl

from uie_distill import UserError
from uie_distill.teacher.chat import client
from uie_distill.teacher.chat.endpoint import Endpoint
from uie_distill.teacher.chat.failures import find_stop_reason, parse_retry_after

SCHEMA = [{"company": ["seat"]}, "city"]
TEXTS = [f"Nokia opened shop {number} in Espoo." for number in range(30)]
KEY = "sk-not-a-real-key-0123456789"
ANSWER = {
    "entities": [{"text": "Nokia", "type": "company"}, {"text": "Espoo", "type": "city"}],
    "relations": [{"subject": "Nokia", "predicate": "seat", "object": "Espoo"}],
}
GOOD = build_completion(ANSWER)


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(client, "INITIAL_RETRY_SECONDS", 1e-5)
    with ChatServer(lambda text, request: GOOD) as server:
        yield server


@pytest.fixture
def options(server, tmp_path):
    (tmp_path / "texts.txt").write_text("\n".join(TEXTS))
    paths = {"unlabeled_path": tmp_path / "texts.txt", "save_dir": tmp_path / "out"}
    return {"schema": SCHEMA, "chat_model": "stand-in", "chat_url": server.url, "chat_retries": 2, **paths}


@pytest.fixture
def label(options):
    """label(**changes) runs `distill` and returns the rows of all splits."""

    def run(**changes):
        directory = run_command("distill", **options | changes)
        return [row for path in sorted(directory.glob("*_data.json")) for row in read_jsonl(path)]

    return run


def assert_all_labelled(rows, texts=TEXTS):
    assert sorted(row["text"] for row in rows) == sorted(texts)
    assert all([triple["object"] for triple in row["spo_list"]] == ["Espoo"] for row in rows)


def write_gold(path, count, word="office"):
    entities = [{"id": 0, "label": "company", "start_offset": 0, "end_offset": 5}]
    rows = [{"text": f"Nokia closed {word} {number}.", "entities": entities, "relations": []} for number in range(count)]
    return write_jsonl(path, rows)


def test_without_gold_data_the_answers_form_disjoint_splits(label, server, tmp_path):
    rows = label()
    assert_all_labelled(rows)
    assert {row["source"] for row in rows} == {"teacher"}
    assert [len(read_jsonl(tmp_path / "out" / f"{name}_data.json")) for name in ("train", "dev", "test")] == [24, 3, 3]
    assert label(seed=5) == rows
    assert server.request_counts == dict.fromkeys(TEXTS, 1)
    assert server.last_request["response_format"]["json_schema"]["strict"] is True


def test_student_data_does_not_depend_on_the_order_of_replies(label, server, tmp_path):
    expected = label(chat_concurrency=1)
    server.respond = lambda text, request: time.sleep(0.05 * (text in TEXTS[:3])) or GOOD
    assert label(save_dir=tmp_path / "other") == expected


def test_the_given_number_of_requests_is_in_flight(label, server):
    barrier = threading.Barrier(15, timeout=20)
    server.respond = lambda text, request: (barrier.wait(), GOOD)[1]
    assert_all_labelled(label(chat_concurrency=15, chat_retries=0))


@pytest.mark.parametrize(
    "failure",
    [
        build_error(429, "Rate limit reached", {"retry-after-ms": "1"}),
        build_error(429, "You exceeded your current quota", code="insufficient_quota"),
        build_error(500, "Internal error"),
        Response(502, "<h1>Bad Gateway</h1>"),
        build_error(200, "Upstream error"),
        build_completion("", "insufficient_system_resource"),
        build_completion("I think the answer is Nokia."),
        None,
    ],
)
def test_a_transient_failure_is_retried(label, server, failure):
    server.respond = lambda text, request: failure if text in TEXTS[:3] and server.request_counts[text] == 1 else GOOD
    assert_all_labelled(label())
    assert server.request_counts.total() == len(TEXTS) + 3


def test_a_reply_that_times_out_is_requested_again(label, server):
    released = threading.Event()

    def respond(text, request):
        if text == TEXTS[0] and server.request_counts[text] == 1:
            released.wait(20)
        return GOOD

    server.respond = respond
    assert_all_labelled(label(chat_timeout=1, chat_retries=9))
    released.set()
    assert server.request_counts[TEXTS[0]] > 1


@pytest.mark.parametrize(
    ("failure", "cause"),
    [
        (build_completion(ANSWER, "length"), "--chat_max_tokens"),
        (build_completion(json.dumps(ANSWER)[:-30]), "no JSON object"),
        (build_completion(""), "no JSON object"),
        (build_completion(None, refusal="I cannot help."), "refused"),
        (build_completion({"entities": []}, "content_filter"), "refused"),
        (build_error(400, "Inappropriate content", code="data_inspection_failed"), "rejected"),
        (build_error(400, "Request exceeds the context size", code=400, type="exceed_context_size_error"), "rejected"),
        (build_error(500, "Internal error"), "server failed"),
    ],
)
def test_a_failed_text_is_left_out_and_requested_by_the_next_run(label, server, caplog, failure, cause):
    server.respond = lambda text, request: failure if text == TEXTS[4] else GOOD
    assert_all_labelled(label(), TEXTS[:4] + TEXTS[5:])
    assert "1 texts have no answer" in caplog.text and cause in caplog.text
    server.respond = lambda text, request: GOOD
    server.request_counts.clear()
    assert_all_labelled(label())
    assert server.request_counts == {TEXTS[4]: 1}


def test_many_failed_texts_stop_the_job_but_do_not_block_the_texts_after_them(label, server):
    refusal = build_completion(None, refusal="No.")
    server.respond = lambda text, request: GOOD if text == TEXTS[0] else refusal
    with pytest.raises(UserError, match="29 of 30 texts have no answer"):
        label(chat_concurrency=1)
    server.respond = lambda text, request: GOOD if text == TEXTS[-1] else refusal
    with pytest.raises(UserError, match="28 of 30 texts have no answer"):
        label(chat_concurrency=1)


def test_a_model_that_never_answers_is_given_up_early(label, server):
    server.respond = lambda text, request: build_completion("Hello!")
    with pytest.raises(UserError, match="no JSON object"):
        label(chat_concurrency=1)
    assert len(server.request_counts) == 20 and set(server.request_counts.values()) == {2}


@pytest.mark.parametrize(
    ("is_refused", "message", "expected"),
    [
        (lambda r: "max_tokens" in r, "'max_tokens' is not supported", {"max_completion_tokens": 4096}),
        (lambda r: "temperature" in r, "'temperature' does not support 0 with this model", {"temperature": None}),
        (
            lambda r: r["response_format"]["type"] == "json_schema",
            "This response_format type is unavailable now",
            {"response_format": {"type": "json_object"}},
        ),
        (lambda r: "response_format" in r, "Bad request", {"response_format": None}),
        (lambda r: "enable_thinking" not in r, "enable_thinking must be set to false", {"enable_thinking": False}),
    ],
)
def test_a_refused_parameter_is_replaced_once(label, server, is_refused, message, expected):
    server.respond = lambda text, request: build_error(400, message) if is_refused(request) else GOOD
    assert_all_labelled(label(chat_concurrency=1))
    assert {name: server.last_request.get(name) for name in expected} == expected
    assert server.request_counts.total() <= len(TEXTS) + 2


def test_one_rejected_text_does_not_change_later_requests(label, server):
    server.respond = lambda text, request: build_error(400, "max_tokens is too large") if text == TEXTS[1] else GOOD
    label(chat_concurrency=1)
    assert server.last_request["max_tokens"] == 4096


def test_the_users_parameters_are_sent_as_given(label, server):
    label(chat_parameters={"reasoning_effort": "low", "temperature": None})
    assert server.last_request["reasoning_effort"] == "low" and "temperature" not in server.last_request
    server.respond = lambda text, request: build_error(400, "Unknown parameter: top_k")
    with pytest.raises(UserError, match='refuses "top_k"'):
        label(chat_parameters={"top_k": 1})


@pytest.mark.parametrize(
    ("failure", "cause"),
    [
        (build_error(401, f"Incorrect API key provided: {KEY}"), "Set OPENAI_API_KEY"),
        (build_error(402, "Insufficient Balance"), "no balance"),
        (build_error(403, "Forbidden"), "access is denied"),
        (build_error(404, "The model `stand-in` does not exist"), "does not have this model"),
        (build_error(400, "Model Not Exist"), "does not have this model"),
        (build_error(400, "Access denied", code="Arrearage"), "no balance"),
        (build_error(429, "Limit", code="project_spend_limit_exceeded"), "no balance"),
        (build_error(429, "Daily limit", {"Retry-After": "86400"}), "rate limit"),
        (build_error(429, "Quota", {"x-should-retry": "false"}), "rate limit"),
        (build_error(307, "Moved", {"Location": "/v2/chat/completions"}), "Check --chat_url"),
        (Response(200, "<html>Welcome</html>"), "web page"),
    ],
)
def test_a_wrong_setup_stops_at_the_first_request_without_showing_the_key(label, server, monkeypatch, failure, cause):
    monkeypatch.setenv("OPENAI_API_KEY", KEY + "\n")
    server.respond = lambda text, request: failure
    with pytest.raises(UserError, match=cause) as raised:
        label(chat_concurrency=1)
    assert server.request_counts.total() == 1 and server.last_authorization == f"Bearer {KEY}"
    assert KEY not in "".join(traceback.format_exception(raised.value))


def test_a_wrong_address_stops_at_once(label, server):
    with pytest.raises(UserError, match="usually ends in /v1"):
        label(chat_url=server.url.removesuffix("/v1"))
    with ChatServer(None) as stopped_server:
        pass
    with pytest.raises(UserError, match="no connection"):
        label(chat_url=stopped_server.url, chat_retries=100)


@pytest.mark.parametrize("url", [None, "127.0.0.1:1/v1", f"http://me:{KEY}@127.0.0.1:1", f"http://127.0.0.1:1?key={KEY}"])
def test_a_missing_or_unsafe_address_is_refused(url):
    with pytest.raises(UserError, match="--chat_url") as raised:
        Endpoint.resolve(url)
    assert KEY not in str(raised.value)


def test_the_environment_gives_the_address_but_never_a_teacher(options, server, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", server.url + "/chat/completions")
    del options["chat_url"], options["chat_model"]
    with pytest.raises(UserError, match="Give a teacher"):
        run_command("distill", **options)
    assert not server.request_counts
    run_command("distill", chat_model="stand-in", **options)
    assert server.request_counts.total() == len(TEXTS)


def test_the_key_is_in_no_file_or_log_even_if_the_server_echoes_it(label, server, monkeypatch, tmp_path, caplog):
    caplog.set_level("INFO", "uie_distill")
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    echoes = {
        TEXTS[0]: build_error(500, "x" * 360 + KEY),
        TEXTS[1]: build_completion(KEY),
        TEXTS[2]: build_completion({"entities": [{"text": "x" * 40 + KEY, "type": "city"}]}),
    }
    server.respond = lambda text, request: echoes.get(text, GOOD)
    label()
    assert "[OPENAI_API_KEY]" in caplog.text and KEY[:12] not in caplog.text
    assert all(KEY not in path.read_text() for path in (tmp_path / "out").iterdir())


@pytest.mark.parametrize("failure", [build_error(402, "No balance"), build_error(429, "Quota", code="insufficient_quota")])
def test_after_an_empty_account_only_the_missing_texts_are_requested(label, server, failure):
    server.respond = lambda text, request: failure if text in TEXTS[10:] else time.sleep(0.02) or GOOD
    with pytest.raises(UserError, match="balance"):
        label()
    server.respond = lambda text, request: GOOD
    server.request_counts.clear()
    assert_all_labelled(label())
    assert server.request_counts == dict.fromkeys(TEXTS[10:], 1)


def test_after_a_kill_only_the_missing_texts_are_requested(label, options, server):
    reached, killed = threading.Event(), threading.Event()

    def respond(text, request):
        if text == TEXTS[12] and not killed.is_set():
            reached.set()
            killed.wait(60)
        return GOOD

    server.respond = respond
    with start_command("distill", chat_concurrency=1, **options) as process:
        assert reached.wait(60)
        with pytest.raises(UserError, match="Another job"):
            label()
        process.kill()
    killed.set()
    assert_all_labelled(label())
    assert server.request_counts == dict.fromkeys(TEXTS, 1) | {TEXTS[12]: 2}


def test_a_trial_shows_answers_and_projected_tokens_and_is_not_paid_again(label, server, capsys):
    assert label(trial=20) == []
    output = capsys.readouterr().out
    assert output.count("Nokia -> seat -> Espoo") == server.request_counts.total() == 20
    assert "3,000 prompt and 300 completion tokens" in output
    assert_all_labelled(label())
    assert server.request_counts == dict.fromkeys(TEXTS, 1)


def test_printing_the_prompt_sends_nothing(label, server, capsys):
    label(print_prompt=True, chat_instructions="Skip shops.", label_descriptions={"seat": "where the head office is"})
    output = capsys.readouterr().out
    assert "Skip shops." in output and '"seat" (where the head office is)' in output
    assert not server.request_counts


def test_instructions_are_read_from_a_file(label, tmp_path, capsys):
    with pytest.raises(UserError, match="rules.md"):
        label(print_prompt=True, chat_instructions=tmp_path / "rules.md")
    (tmp_path / "rules.md").write_text("Skip shops.")
    label(print_prompt=True, chat_instructions=tmp_path / "rules.md")
    assert "Skip shops." in capsys.readouterr().out


@pytest.mark.parametrize("content", ["stream: true", "top_p: .nan", "- temperature"])
def test_unusable_parameters_are_refused_before_any_request(label, server, tmp_path, content):
    (tmp_path / "parameters.yaml").write_text(content)
    with pytest.raises(UserError, match="parameters"):
        label(chat_parameters=tmp_path / "parameters.yaml")
    assert not server.request_counts


def test_new_instructions_get_new_answers_and_the_old_ones_come_back_free(label, server):
    label()
    label(chat_instructions="Skip shops.")
    label(chat_concurrency=3, chat_timeout=99)
    assert server.request_counts == dict.fromkeys(TEXTS, 2)


def test_the_prompt_quotes_training_texts_alone_and_more_of_them_cost_nothing(label, server, tmp_path):
    dev_path = write_gold(tmp_path / "dev.jsonl", 5, "plant")
    label = partial(label, allow_unused_labels=True)
    label(gold_path=write_gold(tmp_path / "gold.jsonl", 5), dev_path=dev_path)
    quoted = [message["content"] for message in server.last_request["messages"][1:-1:2]]
    assert len(quoted) == 4 and all("office" in text for text in quoted)
    label(gold_path=write_gold(tmp_path / "gold.jsonl", 50), dev_path=dev_path)
    assert server.request_counts.total() == len(TEXTS)


def test_evaluate_scores_a_chat_model_and_pays_once(server, tmp_path):
    options = {"chat_model": "stand-in", "chat_url": server.url, "schema": SCHEMA}
    options["test_path"] = write_gold(tmp_path / "test.jsonl", 6)
    server.respond = lambda text, request: build_completion(None, refusal="No.") if "3" in text else GOOD
    with pytest.raises(UserError, match="no answer on 1 of 6 texts"):
        run_command("evaluate", **options)
    server.respond = lambda text, request: GOOD
    results = run_command("evaluate", report=tmp_path / "report.html", **options)
    assert (results["model"], results["entity_f1"], results["reference"]) == ("teacher", 1, "gold")
    assert server.request_counts.total() == 7


def test_retry_after_is_read_in_each_form():
    assert parse_retry_after({"retry-after": "7", "retry-after-ms": "1500"}) == 1.5
    assert parse_retry_after({"retry-after": "7"}) == 7
    assert parse_retry_after({"retry-after": formatdate(time.time() + 1000, usegmt=True)}) == pytest.approx(1000, abs=60)
    assert parse_retry_after({"retry-after": "soon", "retry-after-ms": "nan"}) is None


def test_insufficient_quota_is_an_empty_account_at_openai_alone():
    assert "no balance" in find_stop_reason(429, "insufficient_quota", "api.openai.com")
    assert find_stop_reason(429, "insufficient_quota", "dashscope.aliyuncs.com") is None


def test_an_outage_stops_the_job_after_answers_were_recorded(label, server):
    server.respond = lambda text, request: GOOD if text == TEXTS[0] else build_error(503, "Unavailable")
    with pytest.raises(UserError, match="Labelling stopped: the server failed"):
        label(chat_concurrency=1, chat_retries=0)
    assert server.request_counts.total() == 21
