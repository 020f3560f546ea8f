import logging
import threading
import traceback
from itertools import repeat
from typing import Literal

import pytest
from PIL import Image
from pydantic import BaseModel, Field

from physicedit_diffusers import llm
from physicedit_diffusers.llm import (
    OUTAGE_LENGTH,
    ChatClient,
    ChatError,
    ChatSettings,
    EndpointError,
    Usage,
    concurrently,
    encode_jpeg,
)
from tests.chat_server import COMPLETION_TOKENS, PROMPT_TOKENS, ChatServer, Fault, RawBody

KEY = "sk-test-0123456789"


class Answer(BaseModel):
    answer: Literal["Yes", "No"]


def say_yes(request):
    return {"answer": "Yes"}


def client_of(server, **settings):
    return ChatClient(ChatSettings(model="judge", base_url=server.url, **settings))


def test_text_pictures_and_options_reach_the_model():
    red, blue = Image.new("RGBA", (8, 6), "red"), encode_jpeg(Image.new("RGB", (4, 4), "blue"))
    with ChatServer(say_yes) as server:
        reply = client_of(server, options={"temperature": 0}).ask([red, "Is {this} red?", blue], Answer)
    [request] = server.requests
    assert reply == Answer(answer="Yes")
    assert request.text.startswith("Is {this} red?") and '"answer" ("Yes" or "No")' in request.text
    assert [image.getpixel((0, 0)) for image in request.images] == [(254, 0, 0), (0, 0, 254)]
    assert (request.schema, request.body["model"], request.body["temperature"]) == ("Answer", "judge", 0)


@pytest.mark.parametrize(
    "text",
    [
        '```json\n{"answer": "No"}\n```',
        'Sure! {"answer": "No", "why": "{}"} Done.',
        '<think>{a}</think>{"answer":"No"}',
    ],
)
def test_the_object_is_found_in_a_chatty_reply(text):
    with ChatServer(lambda request: text) as server:
        assert client_of(server, retries=0).ask(["?"], Answer).answer == "No"


def test_a_nested_schema_is_spelt_out():
    class Survey(BaseModel):
        answers: list[Answer] = Field(description="One a question.")

    with ChatServer(lambda request: {"answers": []}) as server:
        client_of(server).ask(["?"], Survey)
    assert server.requests[0].text.endswith(
        '"answers" (a list, each item an object with only the keys "answer" ("Yes" or "No"); One a question.).'
    )


def test_every_kind_of_fault_is_retried_and_paid_replies_are_counted():
    faults = ["timeout", "429", "500", "refusal", "broken_json", "not_a_completion"]
    with ChatServer(say_yes, faults) as server:
        client = client_of(server, retries=6, timeout=2)
        assert client.ask(["?"], Answer).answer == "Yes"
    assert len(server.requests) == 7
    assert client.usage == Usage(3, 3 * PROMPT_TOKENS, 3 * COMPLETION_TOKENS)


@pytest.mark.parametrize(
    ("faults", "cause"),
    [(["429", "broken_json", "429"], "429"), (["429", "429", "refusal"], "cannot help"), (["broken_json"] * 3, "JSON")],
)
def test_all_faults_share_one_budget_of_retries(faults, cause):
    with ChatServer(say_yes, faults) as server, pytest.raises(ChatError, match=cause):
        client_of(server, retries=2).ask(["?"], Answer)
    assert len(server.requests) == 3


def test_a_faulty_reply_goes_back_with_its_fault():
    def insist(reply):
        if reply.answer == "No":
            raise ValueError("look again")

    answers = iter(["Maybe", "No", "Yes"])
    with ChatServer(lambda request: {"answer": next(answers)}) as server:
        assert client_of(server).ask(["?"], Answer, insist).answer == "Yes"
    second, third = (request.body["messages"] for request in server.requests[1:])
    assert "Maybe" in second[1]["content"] and "'Yes' or 'No'" in second[2]["content"]
    assert "look again" in third[2]["content"]


@pytest.mark.parametrize(("status", "kind"), [("401", EndpointError), ("404", EndpointError), ("400", ChatError)])
def test_a_hopeless_request_is_not_repeated_and_the_key_stays_hidden(status, kind, monkeypatch, caplog):
    monkeypatch.setenv("JUDGE_KEY", f"{KEY}\n")
    caplog.set_level(logging.DEBUG)
    with ChatServer(say_yes, [status]) as server, pytest.raises(kind, match=status) as caught:
        client_of(server, api_key_env="JUDGE_KEY").ask(["?"], Answer)
    assert [request.authorization for request in server.requests] == [f"Bearer {KEY}"]
    assert KEY not in "".join(traceback.format_exception(caught.value)) + caplog.text


def test_openais_key_goes_only_to_its_own_endpoint(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    with ChatServer(say_yes) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        client_of(server).ask(["?"], Answer)
        ChatClient(ChatSettings(model="judge")).ask(["?"], Answer)
    assert [KEY in request.authorization for request in server.requests] == [False, True]


def test_a_missing_key_is_named(monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    with pytest.raises(EndpointError, match="OPENAI_API_KEY"):
        ChatClient(ChatSettings(model="judge"))


@pytest.mark.parametrize("values", [{"api_key_env": KEY}, {"api_key": KEY}, {"base_url": f"http://a:{KEY}@127.0.0.1"}])
def test_a_key_typed_into_the_settings_is_refused_without_being_quoted(values):
    with pytest.raises(ValueError, match=next(iter(values))) as caught:
        ChatSettings.check({"model": "judge", **values}, where="config")
    assert KEY not in str(caught.value)


def test_an_outage_stops_the_job():
    with ChatServer(say_yes, repeat("503")) as server:
        client = client_of(server, retries=0)
        done = concurrently(lambda _: client.ask(["?"], Answer), range(OUTAGE_LENGTH), threads=1)
        kinds = [type(future.exception()) for _, future in done]
    assert kinds == [ChatError] * (OUTAGE_LENGTH - 1) + [EndpointError]


def test_a_reply_that_trickles_times_out():
    with ChatServer(say_yes, ["trickle"]) as server, pytest.raises(ChatError, match=r"no whole reply came in 0\.3 s"):
        client_of(server, retries=0, timeout=0.3).ask(["?"], Answer)


def test_a_spent_quota_stops_the_job():
    with ChatServer(say_yes, ["quota"]) as server, pytest.raises(EndpointError, match="Top up"):
        client_of(server).ask(["?"], Answer)


@pytest.mark.parametrize(("options", "last"), [({"temperature": 0}, EndpointError), ({}, ChatError)])
def test_an_unsupported_option_stops_the_job_but_forbidden_subjects_do_not(options, last):
    def answer(request):
        return Fault("400") if "temperature" in request.body or "forbidden" in request.text else say_yes(request)

    with ChatServer(answer) as server:
        client = client_of(server, options=options)
        done = concurrently(lambda _: client.ask(["forbidden"], Answer), range(OUTAGE_LENGTH + 1), threads=1)
        kinds = [type(future.exception()) for _, future in done]
    assert kinds == [ChatError] * 2 + [last] * (OUTAGE_LENGTH - 1)


def test_an_interrupt_cuts_off_requests_that_hang(monkeypatch):
    monkeypatch.setattr(llm, "GRACE", 0)
    all_arrived = threading.Barrier(3, timeout=60)

    def hang(request):
        all_arrived.wait()
        return Fault("timeout")

    def work(number):
        if number:
            return client.ask(["?"], Answer)
        all_arrived.wait()
        raise KeyboardInterrupt

    with ChatServer(hang) as server, pytest.raises(KeyboardInterrupt):
        client = client_of(server, timeout=60, retries=1)
        for _, future in concurrently(work, range(3), threads=3):
            future.result()
    assert len(server.requests) == 2


def test_requests_overlap():
    all_arrived = threading.Barrier(4, timeout=20)

    def answer(request):
        all_arrived.wait()
        return say_yes(request)

    with ChatServer(answer) as server:
        client = client_of(server, retries=0)
        done = concurrently(lambda number: client.ask([str(number)], Answer), range(8), threads=4)
        assert {number: future.result().answer for number, future in done} == dict.fromkeys(range(8), "Yes")


def test_leaving_the_loop_starts_nothing_more():
    started = []
    next(concurrently(started.append, range(1000), threads=3))
    assert sorted(started) == [0, 1, 2]


@pytest.mark.parametrize(
    "message",
    [
        {"content": "", "reasoning_content": '{"answer": "Yes"}'},
        {"content": None, "reasoning": '{"answer": "Yes"}'},
        {"content": '{"answer": "Yes"}', "reasoning": '{"answer": "No"}'},
        {"content": [{"type": "thinking", "text": '{"answer": "No"}'}, {"type": "text", "text": '{"answer": "Yes"}'}]},
    ],
)
def test_a_reply_is_read_from_any_field_that_servers_use(message):
    with ChatServer(lambda request: RawBody({"choices": [{"message": message}]})) as server:
        assert client_of(server, retries=0).ask(["Is it?"], Answer).answer == "Yes"


def test_reasoning_that_was_cut_off_is_no_reply():
    choice = {"message": {"reasoning": 'Maybe {"answer": "Yes"}, but'}, "finish_reason": "length"}
    with ChatServer(lambda request: RawBody({"choices": [choice]})) as server, pytest.raises(ChatError, match="length"):
        client_of(server, retries=0).ask(["Is it?"], Answer)


@pytest.mark.parametrize(("error", "request_count"), [("No route", 1), ({"message": "No route", "code": 502}, 2)])
def test_an_error_with_status_200_gives_the_servers_message(error, request_count):
    with ChatServer(lambda request: RawBody({"error": error})) as server, pytest.raises(ChatError, match="No route"):
        client_of(server, retries=1).ask(["Is it?"], Answer)
    assert len(server.requests) == request_count
