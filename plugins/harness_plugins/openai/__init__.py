"""The `openai` system: any chat endpoint that speaks OpenAI's protocol."""

import json
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from harness.specs import SystemSpec
from harness_plugins.prompting import PromptOptions, option, require_positive


@dataclass(frozen=True, kw_only=True)
class Options(PromptOptions):
    base_url: str = option("the endpoint, such as http://localhost:8000/v1")
    model: str = option("the model's name at that endpoint")
    api_key_env: str = option(
        "the environment variable that holds the key, if any", replies=False, default=""
    )
    max_prompt_characters: int = option("the longest prompt", default=16_000)
    request: str = option("a JSON object of further request fields; null removes one", default="{}")
    concurrency: int = option("the most requests under way at once", replies=False, default=8)
    retries: int = option("further tries after a 429, a 5xx or a timeout", replies=False, default=5)
    timeout: float = option("seconds to wait for the server", replies=False, default=120.0)

    def __post_init__(self) -> None:
        # Options are stored and shown, so these messages never repeat what might be a key.
        url = urlsplit(self.base_url)
        if url.scheme not in ("http", "https") or not url.hostname or url.port == 0:
            raise ValueError("base_url must be an address such as http://localhost:8000/v1")
        if "@" in url.netloc or url.query:
            raise ValueError("base_url must hold no password or query; for a key, use api_key_env")
        if self.api_key_env and not self.api_key_env.isidentifier():
            raise ValueError("api_key_env takes the name of a variable, not the key itself")
        if self.retries < 0:
            raise ValueError("retries must be 0 or more")
        require_positive(self, "max_new_tokens", "max_prompt_characters", "concurrency", "timeout")
        self.request_fields()

    def request_fields(self) -> dict[str, Any]:
        """What each request holds besides the model and the messages."""
        try:
            fields = {
                "temperature": 0,
                "max_tokens": self.max_new_tokens,
                **json.loads(self.request),
            }
        except (ValueError, TypeError):
            raise ValueError('request must be a JSON object, such as {"top_p": 0.9}') from None
        return {name: value for name, value in fields.items() if value is not None}


SPECS = [
    SystemSpec(
        "openai",
        "any OpenAI-compatible chat endpoint",
        f"{__name__}.system:ChatEndpoint",
        Options,
    )
]
