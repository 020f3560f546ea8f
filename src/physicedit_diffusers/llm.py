"""The one client for chat models: any OpenAI-compatible endpoint, with replies checked against a schema."""

import asyncio
import base64
import io
import json
import os
import random
import threading
from collections.abc import Callable, Coroutine, Generator, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import astuple, dataclass
from functools import cache
from itertools import islice
from typing import Any

import openai
from PIL import Image
from pydantic import BaseModel, Field, HttpUrl, JsonValue, ValidationError, field_validator

from .settings import Settings

Message = dict[str, Any]
Part = str | Image.Image | bytes
"""A piece of a request: text, a picture, or a picture that is already a JPEG."""

OUTAGE_LENGTH = 20
"""So many requests in a row without an answer mean that the endpoint is down."""
SUSPICIOUS_REFUSALS = 3
"""So many bad requests and no good one cast doubt on the settings."""
GRACE = 2.0
"""Seconds that requests in flight get to finish once their job is left."""
LONGEST_PAUSE = 60.0
BAD_REQUESTS = (openai.BadRequestError, openai.UnprocessableEntityError)

_abandoned: ContextVar[threading.Event | None] = ContextVar("abandoned", default=None)
_starting = threading.Lock()


class ChatSettings(Settings):
    """Which model to ask, and where.

    Without `base_url`, the endpoint and key are the `openai` package's: `OPENAI_BASE_URL` or OpenAI itself, and
    `OPENAI_API_KEY`. An endpoint named here is sent no key but the one in the variable `api_key_env`.
    """

    model: str
    base_url: HttpUrl | None = None
    api_key_env: str | None = Field(default=None, pattern=r"^[A-Z_][A-Z0-9_]*$")
    options: dict[str, JsonValue] = Field(default_factory=dict)
    """Further fields of each request, such as `temperature`."""
    concurrency: int = Field(default=16, ge=1, le=512)
    timeout: float = Field(default=300, gt=0)
    """Seconds for one request, up to the last byte of its reply."""
    retries: int = Field(default=4, ge=0, le=20)

    @field_validator("base_url")
    @classmethod
    def _holds_no_secret(cls, url: HttpUrl | None) -> HttpUrl | None:
        if url and (url.username or url.password or url.query):
            raise ValueError("must hold no login or query; name the key's environment variable in `api_key_env`")
        return url


class ChatError(Exception):
    """One request got no usable reply. That says nothing about its subject, and it may work later."""


class EndpointError(OSError):
    """No request can succeed until someone fixes the key, the model's name or the server."""


@dataclass
class Usage:
    """Replies and tokens as the server counted them, unusable replies included."""

    replies: int = 0
    prompt_tokens: int = 0
    completion_tokens: int = 0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(*map(sum, zip(astuple(self), astuple(other), strict=True)))


class ChatClient:
    """Asks one model. Threads may share it.

    Example:
        client = ChatClient(ChatSettings(model="gpt-5.4-mini"))
        judge = lambda photo: client.ask([photo, "Is the lamp on?"], Answer)
        for photo, future in concurrently(judge, photos, client.settings.concurrency):
            answer = future.result()
    """

    def __init__(self, settings: ChatSettings) -> None:
        self.settings = settings
        self.usage = Usage()
        self._key = _read_key(settings)
        self._api = openai.AsyncOpenAI(
            base_url=str(settings.base_url) if settings.base_url else None,
            api_key=self._key or "none",
            timeout=None,  # The package's limit is for each read, which a reply that trickles never reaches.
            max_retries=0,
        )
        self._completions = self._api.chat.completions.with_raw_response  # It imports for a second or so.
        # Only the event loop's thread touches these, and `usage`.
        self._unanswered = self._bad_requests = 0
        self._blank_request: asyncio.Task[bool] | None = None

    def ask[Reply: BaseModel](
        self, parts: Sequence[Part], schema: type[Reply], check: Callable[[Reply], None] | None = None
    ) -> Reply:
        """Send `parts` as one user turn and return the reply as a `schema`.

        `check` may refuse a reply by raising `ValueError`. A faulty reply goes back to the model with its fault.
        At most `1 + retries` requests are sent, whatever fails; then `ChatError` names the last cause.
        """
        question = {"role": "user", "content": [_content(part) for part in [*parts, schema_request(schema)]]}
        return _wait_for(self._converse(question, schema, check, _abandoned.get()))

    async def _converse[Reply: BaseModel](
        self,
        question: Message,
        schema: type[Reply],
        check: Callable[[Reply], None] | None,
        cancelled: threading.Event | None,
    ) -> Reply:
        messages, pause = [question], 0.0
        for attempt in range(1 + self.settings.retries):
            await asyncio.sleep(pause)
            if cancelled and cancelled.is_set():
                raise CancelledError
            text, pause = "", 0.0
            try:
                text = self._read(await self._post(messages, schema))
                reply = schema.model_validate_json(_json_object(text))
                if check:
                    check(reply)
                return reply
            except (openai.APIError, TimeoutError) as error:
                fault: Exception = error
                if not _may_pass(error):
                    break
                pause = _pause(error, attempt)
            except ValueError as error:
                fault = error
                if text:
                    again = f"That reply cannot be used: {self._describe(error)}. Send the whole JSON object again."
                    messages = [question, {"role": "assistant", "content": text}, {"role": "user", "content": again}]
        # Outside the handlers: the original may quote the key, so it must not be chained.
        raise await self._failure(fault, question, schema)

    async def _post(self, messages: list[Any], schema: type[BaseModel]) -> bytes:
        async with asyncio.timeout(self.settings.timeout):
            response = await self._completions.create(
                model=self.settings.model,
                messages=messages,
                response_format={
                    "type": "json_schema",
                    "json_schema": {"name": schema.__name__, "schema": _json_schema(schema)},
                },
                extra_body=self.settings.options,
            )
        self._unanswered = 0
        _raise_embedded_error(response.http_response)
        return response.content

    async def _failure(self, error: Exception, question: Message, schema: type[BaseModel]) -> Exception:
        if not isinstance(error, openai.APIError | TimeoutError):
            return ChatError(f"{self.settings.model} gave no usable reply: {self._describe(error)}")
        message = f"{self.settings.model} at {self._api.base_url.netloc.decode()}: {self._describe(error)}"
        if isinstance(error, openai.AuthenticationError | openai.NotFoundError):
            return EndpointError(f"{message}. Check `model`, `base_url` and the key.")
        if _is_out_of_quota(error):
            return EndpointError(f"{message}. Run it again once the quota allows.")
        if isinstance(error, BAD_REQUESTS):
            self._bad_requests += 1
            if self._bad_requests >= SUSPICIOUS_REFUSALS and not self.usage.replies:
                self._blank_request = self._blank_request or asyncio.create_task(self._refuses_blank(question, schema))
                if await self._blank_request:
                    return EndpointError(f"{message}. It refuses a blank request too, so check `model` and `options`.")
            return ChatError(message)
        self._unanswered += 1
        if self._unanswered >= OUTAGE_LENGTH:
            return EndpointError(f"{message}. {OUTAGE_LENGTH} requests in a row went unanswered.")
        return ChatError(message)

    async def _refuses_blank(self, question: Message, schema: type[BaseModel]) -> bool:
        """Servers give a forbidden picture and an unsupported option the same status. This tells them apart."""
        blank = Image.new("RGB", (64, 64), "grey")
        pictures = [blank for part in question["content"] if part["type"] == "image_url"]
        parts: list[Part] = [*pictures, schema_request(schema)]
        try:
            self._read(await self._post([{"role": "user", "content": list(map(_content, parts))}], schema))
        except (openai.APIError, TimeoutError, ValueError) as error:
            return isinstance(error, BAD_REQUESTS)
        return False

    def _read(self, body: bytes) -> str:
        """Count a response's tokens and return its text."""
        completion = _Completion.model_validate_json(body)
        tokens = completion.usage or Usage()
        self.usage += Usage(1, tokens.prompt_tokens, tokens.completion_tokens)
        choice = completion.choices[0]
        if choice.message.refusal or not (text := choice.get_text()):
            raise ValueError(f"it refused or said nothing ({choice.message.refusal or choice.finish_reason})")
        return self._hide_key(text)

    def _describe(self, error: Exception) -> str:
        text = f"no whole reply came in {self.settings.timeout:g} s" if isinstance(error, TimeoutError) else str(error)
        if isinstance(error, ValidationError):
            text = "; ".join(f"{'.'.join(map(str, f['loc']))} {f['msg']}".strip() for f in error.errors()[:5])
        return self._hide_key(text)[:500].rstrip(".")

    def _hide_key(self, text: str) -> str:
        # Local servers are often given a word such as EMPTY for a key, which is no secret and may occur in a reply.
        return text.replace(self._key, "[key]") if len(self._key) >= 8 else text


@contextmanager
def cancel_requests_on(event: threading.Event) -> Iterator[None]:
    """Once `event` is set, this thread's requests and their retries stop, and `ask` raises `CancelledError`."""
    token = _abandoned.set(event)
    try:
        yield
    finally:
        _abandoned.reset(token)


def concurrently[Item, Result](
    work: Callable[[Item], Result], items: Iterable[Item], threads: int
) -> Generator[tuple[Item, Future[Result]], None, None]:
    """Yield each item with its finished future, soonest first.

    Leaving the loop starts no further item, and cuts off the requests that are still in flight after `GRACE`.
    """
    waiting, abandoned = iter(items), threading.Event()
    running: dict[Future[Result], Item] = {}
    with ThreadPoolExecutor(threads, initializer=_abandoned.set, initargs=(abandoned,)) as pool:
        try:
            while True:
                running |= {pool.submit(work, item): item for item in islice(waiting, threads - len(running))}
                if not running:
                    return
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    yield running.pop(future), future
        finally:
            try:
                wait(running, GRACE)
            finally:  # A second Ctrl-C ends the grace.
                abandoned.set()


def schema_request(schema: type[BaseModel]) -> str:
    """The line that ends each request, since some servers ignore `response_format`."""
    shape = _json_schema(schema)
    return f"\nReply with JSON and nothing else: {_outline(shape, shape.get('$defs', {}))}."


def encode_jpeg(image: Image.Image) -> bytes:
    """A picture as it is sent to a model."""
    file = io.BytesIO()
    image.convert("RGB").save(file, "JPEG", quality=90)
    return file.getvalue()


def _wait_for[Result](conversation: Coroutine[Any, Any, Result]) -> Result:
    """Requests run on an event loop because only there can one be cut off, by its deadline or by Ctrl-C."""
    with _starting:
        future = asyncio.run_coroutine_threadsafe(conversation, _event_loop(os.getpid()))
    try:
        while not wait([future], 0.1).done:
            if (abandoned := _abandoned.get()) and abandoned.is_set():
                raise CancelledError
        return future.result()
    finally:
        future.cancel()


@cache
def _event_loop(process: int) -> asyncio.AbstractEventLoop:
    """One for each process, since a fork takes no thread along."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="chat", daemon=True).start()
    return loop


def _is_out_of_quota(error: Exception) -> bool:
    return isinstance(error, openai.APIError) and error.code == "insufficient_quota"


def _may_pass(error: Exception) -> bool:
    if not isinstance(error, openai.APIStatusError):
        return True
    return (error.status_code in (408, 409, 429) or error.status_code >= 500) and not _is_out_of_quota(error)


def _pause(error: Exception, attempt: int) -> float:
    """Seconds until the next attempt: what the server asks for, or ever more."""
    asked = error.response.headers.get("retry-after", "") if isinstance(error, openai.APIStatusError) else ""
    if asked.replace(".", "", 1).isdecimal():
        return min(float(asked), LONGEST_PAUSE)
    return min(0.5 * 2**attempt, 8) * random.uniform(0.75, 1)


def _raise_embedded_error(response: Any) -> None:
    """Some servers report an error in the body of a response with status 200."""
    try:
        body = response.json()
    except ValueError:
        return
    if isinstance(body, dict) and (error := body.get("error")) and not body.get("choices"):
        details = error if isinstance(error, dict) else {"message": error}
        if isinstance(code := details.get("code"), int) and 400 <= code < 600:  # a gateway's upstream status
            response.status_code = code
        raise openai.APIStatusError(str(details.get("message") or error), response=response, body=details)


class _ContentPart(BaseModel):
    type: str = "text"
    text: str = ""


class _Message(BaseModel):
    content: str | list[_ContentPart] | None = None
    refusal: str | None = None
    reasoning_content: JsonValue = None
    reasoning: JsonValue = None


class _Choice(BaseModel):
    message: _Message
    finish_reason: str | None = None

    def get_text(self) -> str:
        """Some servers return a constrained reply in a reasoning field. Reasoning that was cut off is no reply."""
        message = self.message
        parts = message.content if isinstance(message.content, list) else [_ContentPart(text=message.content or "")]
        text = "".join(part.text for part in parts if part.type == "text")
        reasoning = message.reasoning_content or message.reasoning
        return text if text.strip() or not isinstance(reasoning, str) or self.finish_reason == "length" else reasoning


class _Completion(BaseModel):
    """The few fields we read. The package's own type goes unchecked, and compatible servers omit much of it."""

    choices: list[_Choice] = Field(min_length=1)
    usage: Usage | None = None


@cache
def _json_schema(schema: type[BaseModel]) -> dict[str, Any]:
    return schema.model_json_schema()


def _outline(shape: dict[str, Any], definitions: dict[str, Any]) -> str:
    """A JSON schema in words. Small models that are shown the schema itself send it back."""
    match shape:
        case {"$ref": reference}:
            text = _outline(definitions[reference.rpartition("/")[2]], definitions)
        case {"properties": fields}:
            keys = (f'"{name}" ({_outline(field, definitions)})' for name, field in fields.items())
            text = f"an object with only the keys {', '.join(keys)}"
        case {"items": item}:
            text = f"a list, each item {_outline(item, definitions)}"
        case {"enum": values}:
            text = " or ".join(map(json.dumps, values))
        case _:
            text = shape.get("type") or json.dumps(shape)
    return f"{text}; {shape['description']}" if "description" in shape else text


def _read_key(settings: ChatSettings) -> str:
    variable = settings.api_key_env or (None if settings.base_url else "OPENAI_API_KEY")
    if variable is None:
        return ""
    key = os.environ.get(variable, "").strip()
    if not (key and key.isascii() and key.isprintable()):
        raise EndpointError(f"Set the environment variable {variable} to the key for {settings.model}.")
    return key


def _content(part: Part) -> dict[str, Any]:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    jpeg = part if isinstance(part, bytes) else encode_jpeg(part)
    return {"type": "image_url", "image_url": {"url": f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}"}}


def _json_object(text: str) -> str:
    """The object in a reply, without the thinking, code fence or prose that models put around it."""
    answer = text.rpartition("</think>")[2]
    start, end = answer.find("{"), answer.rfind("}")
    if not 0 <= start < end:
        raise ValueError(f"it holds no whole JSON object: {answer[:100]!r}")
    return answer[start : end + 1]
