"""How text becomes tokens and back, for chat models, plain causal models and encoder-decoders."""

from datetime import date
from typing import Any

from jinja2 import TemplateError

from harness.errors import HarnessError
from harness_plugins.hf import Options


class TextToText:
    """An encoder-decoder's format, and the base of the others: the tokeniser's own."""

    def __init__(self, tokenizer: Any, end_ids: list[int]) -> None:
        self._tokenizer = tokenizer
        self.end_ids = end_ids  # any of these tokens ends a reply
        self.banned_first_ids: list[int] = []

    def prompt_ids(self, text: str) -> list[int]:
        return list(self._tokenizer(text, verbose=False).input_ids)

    def response_ids(self, response: str) -> list[int]:
        """The tokens that the model would have to generate, with the one that ends them."""
        return list(self._tokenizer(text_target=response, verbose=False).input_ids)

    def reply(self, ids: list[int]) -> str:
        return str(self._tokenizer.decode(ids, skip_special_tokens=True)).strip()

    def _bare_ids(self, text: str) -> list[int]:
        return list(self._tokenizer(text, add_special_tokens=False, verbose=False).input_ids)


class Continuation(TextToText):
    """A causal model with no chat template goes on with the text, so a reply is one line of it."""

    def __init__(self, tokenizer: Any, end_ids: list[int]) -> None:
        pieces = tokenizer.decode([[token] for token in range(len(tokenizer))])
        line_breaks = [token for token, piece in enumerate(pieces) if "\n" in piece]
        super().__init__(tokenizer, end_ids + line_breaks)
        self.banned_first_ids = line_breaks
        self._line_end = [
            token for token in self._bare_ids("\n") if token in line_breaks
        ] or end_ids

    def prompt_ids(self, text: str) -> list[int]:
        ids = super().prompt_ids(text)
        # Some tokenisers close every text, which would tell the model that nothing follows.
        return ids[:-1] if ids[-1:] == [self._tokenizer.eos_token_id] else ids

    def response_ids(self, response: str) -> list[int]:
        # Tokenised after a colon, as in a prompt, since tokenisers differ on a leading space.
        ids = self._bare_ids(f": {response}")[len(self._bare_ids(":")) :]
        return ids + self._line_end[:1]

    def reply(self, ids: list[int]) -> str:
        return super().reply(ids).partition("\n")[0].strip()


class Chat(TextToText):
    """The prompt is the user's message, and the reply the assistant's."""

    def __init__(self, tokenizer: Any, end_ids: list[int], options: Options) -> None:
        super().__init__(tokenizer, end_ids)
        self._options = options
        # The token that closes the assistant's turn is not always among the configured ones.
        exchange = [*options.messages("Hello"), {"role": "assistant", "content": "<<reply>>"}]
        after_reply = self._bare_ids(self._render(exchange, False).rpartition("<<reply>>")[2])
        added = tokenizer.added_tokens_decoder
        self._turn_end = [t for t in after_reply if t in added and added[t].special][:1] or end_ids
        self.end_ids = list(dict.fromkeys(end_ids + self._turn_end))

    def prompt_ids(self, text: str) -> list[int]:
        return self._bare_ids(self._render(self._options.messages(text), True))

    def response_ids(self, response: str) -> list[int]:
        return self._bare_ids(response) + self._turn_end[:1]

    def _render(self, messages: list[dict[str, str]], ask: bool) -> str:
        try:
            return str(
                self._tokenizer.apply_chat_template(
                    messages,
                    tokenize=False,
                    add_generation_prompt=ask,
                    enable_thinking=False,  # reasoning would be scored as the reply
                    # Some templates state today's date, which would change the replies daily.
                    strftime_now=date(2025, 1, 1).strftime,
                )
            )
        except TemplateError as error:
            raise HarnessError(
                f"the chat template of {self._options.model} refuses the messages: {error}"
            ) from error
