"""How text becomes tokens and back, for chat models, plain causal models and encoder-decoders."""

from datetime import date
from typing import Any

from jinja2 import TemplateError

from harness.errors import HarnessError
from harness_plugins.prompting import Messages


class TextToText:
    """An encoder-decoder's format, and the base of the others: the tokeniser's own."""

    def __init__(self, tokenizer: Any, end_ids: list[int]) -> None:
        self._tokenizer = tokenizer
        self.end_ids = end_ids  # any of these tokens ends a reply
        self.banned_first_ids: list[int] = []

    def prompt_ids(self, messages: Messages) -> list[int]:
        [message] = messages
        return list(self._tokenizer(message["content"], verbose=False).input_ids)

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

    def prompt_ids(self, messages: Messages) -> list[int]:
        ids = super().prompt_ids(messages)
        # Some tokenisers close every text, which would tell the model that nothing follows.
        return ids[:-1] if ids[-1:] == [self._tokenizer.eos_token_id] else ids

    def response_ids(self, response: str) -> list[int]:
        # Tokenised after a colon, as in a prompt, since tokenisers differ on a leading space.
        ids = self._bare_ids(f": {response}")[len(self._bare_ids(":")) :]
        return ids + self._line_end[:1]

    def reply(self, ids: list[int]) -> str:
        return super().reply(ids).partition("\n")[0].strip()


class Chat(TextToText):
    """The model's own chat template. The reply is the assistant's next message."""

    def __init__(self, tokenizer: Any, end_ids: list[int]) -> None:
        super().__init__(tokenizer, end_ids)
        system, user, assistant = (
            {"role": role, "content": f"<<{role}>>"} for role in ("system", "user", "assistant")
        )
        try:
            self._has_system_role = "<<system>>" in self._render([system, user], ask=True)
        except HarnessError:
            self._has_system_role = False
        # The token that closes the assistant's turn is not always among the configured ones.
        closing = self._render([user, assistant], ask=False).rpartition("<<assistant>>")[2]
        added = tokenizer.added_tokens_decoder
        marks = [
            token for token in self._bare_ids(closing) if token in added and added[token].special
        ]
        self._turn_end = (marks or end_ids)[:1]
        self.end_ids = list(dict.fromkeys(end_ids + self._turn_end))

    def prompt_ids(self, messages: Messages) -> list[int]:
        if messages[0]["role"] == "system" and not self._has_system_role:
            joined = "\n\n".join(message["content"] for message in messages[:2])
            messages = [{"role": "user", "content": joined}, *messages[2:]]
        return self._bare_ids(self._render(messages, ask=True))

    def response_ids(self, response: str) -> list[int]:
        return self._bare_ids(response) + self._turn_end

    def _render(self, messages: Messages, ask: bool) -> str:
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
                f"the model's chat template refuses the messages ({error}); try --set chat=false"
            ) from error
