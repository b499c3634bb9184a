"""Requests to a chat endpoint. The `openai` client does the retrying and the waiting."""

import os
from multiprocessing.pool import ThreadPool
from typing import Any

import openai

from harness.errors import HarnessError
from harness.protocol import Failure, Prompt, Reply
from harness_plugins.openai import Options
from harness_plugins.prompting import Messages, Template, read_template

_REFUSALS_BEFORE_GIVING_UP = 4
_SHORTEST_SECRET = 12  # a shorter key is a local server's dummy, and may be an ordinary word


class ChatEndpoint:
    """One request per prompt, a few at a time."""

    device = "remote"

    def __init__(self, options: Options) -> None:
        self._options = options
        self._template = Template(read_template(options.prompt), chat=True)
        self._key = _read_key(options.api_key_env)
        self._client = _connect(options, self._key)
        self.chunk_size = 4 * options.concurrency  # few, as an interruption loses a paid-for chunk
        self._has_answered = False
        self._refusals: list[Failure] = []  # those that suggest a wrong address, key or model

    def generate(self, prompts: list[Prompt]) -> list[Reply | Failure]:
        self._refusals.clear()
        # Unlike an executor's, this pool's threads do not hold up Ctrl-C with their retries.
        with ThreadPool(self._options.concurrency) as pool:
            replies = pool.map(self._answer, prompts, chunksize=1)
        if self._is_hopeless():
            raise HarnessError(f"{self._options.base_url}: {self._refusals[0].reason}")
        return replies

    def _is_hopeless(self) -> bool:
        return not self._has_answered and len(self._refusals) >= _REFUSALS_BEFORE_GIVING_UP

    def _answer(self, prompt: Prompt) -> Reply | Failure:
        if self._is_hopeless():
            return self._refusals[0]
        fitted = self._template.fit(prompt, _characters, self._options.max_prompt_characters)
        try:
            text, extras = _read_completion(self._request(fitted.messages))
        except (openai.APIError, _Unusable) as error:
            return self._failure(error)
        self._has_answered = True
        if len(self._key) >= _SHORTEST_SECRET:
            text = text.replace(self._key, "[key]")
        extras |= {"truncated": fitted.truncated, "last_turn_cut": fitted.last_turn_cut}
        return Reply(text, extras)

    def _request(self, messages: Any) -> Any:
        response = self._client.chat.completions.with_raw_response.create(
            model=self._options.model,
            messages=messages,
            extra_body=self._options.request_fields(),
        )
        try:
            return response.http_response.json()
        except ValueError:
            raise _Unusable("the server's answer is not JSON") from None

    def _failure(self, error: Exception) -> Failure:
        reason = _describe(error)
        reason = reason.replace(self._key, "[key]") if self._key else reason
        failure = Failure(" ".join(reason.split())[:300])
        status = getattr(error, "status_code", None)
        if status in (401, 403, 404) or type(error) is openai.APIConnectionError:
            self._refusals.append(failure)
        return failure


class _Unusable(Exception):
    """A request went through, but brought no reply."""


def _characters(messages: Messages) -> int:
    return sum(len(message["content"]) for message in messages)


def _read_completion(body: Any) -> tuple[str, dict[str, Any]]:
    try:
        choice = body["choices"][0]
        text, ending = (choice["message"].get("content") or "").strip(), choice.get("finish_reason")
        usage = body.get("usage") or {}
        counts = {name: usage.get(name) for name in ("prompt_tokens", "completion_tokens")}
    except (LookupError, TypeError, AttributeError):
        raise _Unusable(f"the server's answer is not a chat completion: {body}") from None
    if not text and ending == "length":
        raise _Unusable("the tokens ran out before any reply; raise max_new_tokens")
    if not text or ending in ("error", "abort"):
        raise _Unusable(
            f"the reply is {'unfinished' if text else 'empty'} (finish_reason {ending})"
        )
    known = {name: count for name, count in counts.items() if isinstance(count, int)}
    return text, {**known, "cut_by_length": ending == "length"}


def _describe(error: Exception) -> str:
    if isinstance(error, openai.AuthenticationError):  # its text often quotes part of the key
        return "HTTP 401: the key is missing or wrong; api_key_env names its variable"
    if isinstance(error, openai.APIStatusError):
        said = error.body.get("message", error.body) if isinstance(error.body, dict) else error.body
        return f"HTTP {error.status_code}: {said or error.response.reason_phrase}"
    if isinstance(error, openai.APITimeoutError):
        return "no answer within the timeout"
    if isinstance(error, openai.APIConnectionError):
        return f"the connection failed: {error.__cause__}"
    return str(error)


def _read_key(variable: str) -> str:
    key = os.environ.get(variable, "").strip() if variable else ""
    # The name is not repeated, in case the user gave the key in its place.
    if variable and not key:
        raise HarnessError("the environment variable that api_key_env names is unset or empty")
    if not (key.isascii() and key.isprintable()):
        raise HarnessError("the variable that api_key_env names holds characters that no key has")
    return key


def _connect(options: Options, key: str) -> openai.OpenAI:
    """A client that has not seen the OPENAI_* variables, whose secrets it would send anywhere."""
    hidden = {name: os.environ.pop(name) for name in list(os.environ) if name.startswith("OPENAI_")}
    try:
        return openai.OpenAI(
            base_url=options.base_url,
            api_key=key or "none",  # the client insists on one
            max_retries=options.retries,
            timeout=options.timeout,
        )
    finally:
        os.environ.update(hidden)
