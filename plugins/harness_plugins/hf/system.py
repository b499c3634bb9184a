"""Generation and likelihoods with transformers."""

import inspect
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch
import transformers
from huggingface_hub import try_to_load_from_cache
from torch.nn.utils.rnn import pad_sequence

from harness.errors import HarnessError
from harness.protocol import Context, Example, Likelihood, Prompt, Reply
from harness_plugins.hf import Options
from harness_plugins.hf.formats import Chat, Continuation, TextToText
from harness_plugins.hf.prefixes import PrefixReader, can_share_prefixes
from harness_plugins.model_errors import translated
from harness_plugins.prompting import Fitted, Template, read_template
from reference_models import pretrained
from reference_models.devices import pick_device
from reference_models.layers.adoption import speed_up_products
from reference_models.likelihood import vocabulary_fingerprint

_DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
_SHORTEST_SHARE_ON_CPU = 0.8  # of the longest prompt in its batch


class HuggingFace:
    """Greedy or beam search over a pretrained model, whatever sampling its authors suggest."""

    @translated()
    def __init__(self, options: Options, context: Context) -> None:
        self._options = options
        template = read_template(options.prompt)
        self.device = pick_device(context.device)
        self.precision = options.precision
        self._model = _load_model(options).to(self.device).eval()
        speed_up_products(self._model)
        self.parameters = self._model.num_parameters()
        self.revision = _hub_commit(options)
        self._causal = not self._model.config.is_encoder_decoder
        # Reading prompts one at a time would leave most of a GPU idle.
        self._shares_prefixes = self.device.type == "cpu" and can_share_prefixes(self._model.config)
        tokenizer = _load(transformers.AutoTokenizer, options)
        self.tokenizer_name = _tokenizer_name(tokenizer)
        self._format = self._choose_format(tokenizer)
        self._template = Template(template, chat=isinstance(self._format, Chat))
        self._model.generation_config = self._search_settings()
        self._window = _window(self._model.config, tokenizer)
        if self._causal and options.max_new_tokens >= self._window:
            raise HarnessError(
                f"max_new_tokens leaves no room for a prompt: {options.model} reads {self._window}"
            )
        self._fit(Prompt("", ("Hello",), ()), options.max_new_tokens)  # is there room at all?

    def generate(self, prompts: list[Prompt]) -> list[Reply]:
        fitted = [self._fit(prompt, self._options.max_new_tokens) for prompt in prompts]
        inputs = [self._format.prompt_ids(prompt.messages) for prompt in fitted]
        outputs: dict[int, list[int]] = {}
        size, reader = self._options.generation_batch_size, self._reader()
        batches = _by_start(inputs, size) if reader else _by_length(inputs, size, self.device)
        for batch in batches:
            found = self._search([inputs[i] for i in batch], reader)
            outputs.update(zip(batch, found, strict=True))
        return [self._reply(fitted[i], inputs[i], outputs[i]) for i in range(len(prompts))]

    def log_likelihood(self, examples: list[Example]) -> list[Likelihood]:
        """One example at a time: a batch of whole vocabularies of logits would not fit."""
        pairs = [self._prompt_and_response(example) for example in examples]
        order, reader = sorted(range(len(pairs)), key=pairs.__getitem__), self._reader()
        found = {i: self._likelihood(*pairs[i], reader) for i in order}
        return [found[i] for i in range(len(pairs))]

    def _reader(self) -> PrefixReader | None:
        return PrefixReader(self._model) if self._shares_prefixes else None

    def _choose_format(self, tokenizer: Any) -> TextToText:
        configured = self._model.generation_config.eos_token_id
        ends = [*(configured if isinstance(configured, list) else [configured])]
        ends = [end for end in dict.fromkeys([*ends, tokenizer.eos_token_id]) if end is not None]
        if self._options.chat and tokenizer.chat_template and self._causal:
            return Chat(tokenizer, ends)
        return (Continuation if self._causal else TextToText)(tokenizer, ends)

    def _search_settings(self) -> transformers.GenerationConfig:
        """Only the model's token ids are kept. Its penalties would count padding as text."""
        own = self._model.generation_config
        return transformers.GenerationConfig(
            do_sample=False,
            num_beams=self._options.beams,
            max_new_tokens=self._options.max_new_tokens,
            eos_token_id=self._format.end_ids or None,
            pad_token_id=next(iter(self._format.end_ids), 0),
            begin_suppress_tokens=self._format.banned_first_ids or None,
            bos_token_id=own.bos_token_id,
            decoder_start_token_id=own.decoder_start_token_id,
            forced_bos_token_id=own.forced_bos_token_id,
        )

    def _fit(self, prompt: Prompt, reply_tokens: int) -> Fitted:
        room = self._window - reply_tokens if self._causal else self._window
        limit = min(room, self._options.max_prompt_tokens)
        return self._template.fit(prompt, lambda chat: len(self._format.prompt_ids(chat)), limit)

    @torch.inference_mode()
    def _search(self, inputs: list[list[int]], reader: PrefixReader | None) -> list[list[int]]:
        """The tokens generated for each input, perhaps with padding after their end."""
        rows = [torch.tensor(ids) for ids in inputs]
        side = "left" if self._causal else "right"
        tokens, mask = (
            pad_sequence(tensors, batch_first=True, padding_side=side).to(self.device)
            for tensors in (rows, [torch.ones_like(row) for row in rows])
        )
        start = tokens.shape[1] if self._causal else 1
        options = self._options
        rules = [_no_repeat(options.no_repeat, start)] if options.no_repeat else []
        arguments = {"input_ids": tokens, "attention_mask": mask, "logits_processor": rules}
        if reader:
            arguments["cache"] = reader.batch_cache(inputs, options.beams, options.max_new_tokens)
        outputs = self._model.generate(**arguments)
        return list(outputs[:, start:].tolist())

    def _reply(self, prompt: Fitted, prompt_ids: list[int], output: list[int]) -> Reply:
        end = next((i for i, token in enumerate(output) if token in self._format.end_ids), None)
        generated = output if end is None else output[: end + 1]
        extras = {
            "truncated": prompt.truncated,
            "last_turn_cut": prompt.last_turn_cut,
            "cut_by_length": end is None,
            "prompt_tokens": len(prompt_ids),
            "completion_tokens": len(generated),
        }
        return Reply(self._format.reply(generated), extras)

    def _prompt_and_response(self, example: Example) -> tuple[list[int], list[int]]:
        response = self._format.response_ids(example.response)[: self._window // 2]
        fitted = self._fit(example, max(len(response), self._options.max_new_tokens))
        return self._format.prompt_ids(fitted.messages), response

    @torch.inference_mode()
    def _likelihood(
        self, prompt: list[int], response: list[int], reader: PrefixReader | None
    ) -> Likelihood:
        targets = torch.tensor([response], device=self.device)  # [1, response]
        if reader:
            logits = reader.logits(prompt + response[:-1], len(response))
        elif self._causal:
            tokens = torch.tensor([prompt + response[:-1]], device=self.device)
            can_skip = "logits_to_keep" in inspect.signature(self._model.forward).parameters
            arguments = {"logits_to_keep": len(response)} if can_skip else {}
            logits = self._model(tokens, use_cache=False, **arguments).logits[0, -len(response) :]
        else:
            logits = self._model(torch.tensor([prompt], device=self.device), labels=targets).logits[
                0
            ]
        loss = torch.nn.functional.cross_entropy(logits.float(), targets[0], reduction="sum")
        return Likelihood(loss.item(), len(response))


def _by_start(inputs: list[list[int]], size: int) -> Iterator[list[int]]:
    """Batches of positions, in which inputs that start alike are neighbours."""
    order = sorted(range(len(inputs)), key=inputs.__getitem__)
    return (order[start : start + size] for start in range(0, len(order), size))


def _by_length(inputs: list[list[int]], size: int, device: torch.device) -> Iterator[list[int]]:
    """Positions of like lengths, the longest first so that memory runs out early if at all."""
    lengths = list(map(len, inputs))
    # A CPU pays for padding in full, and is better off with a smaller batch.
    share = _SHORTEST_SHARE_ON_CPU if device.type == "cpu" else 0
    batch: list[int] = []
    for position in sorted(range(len(lengths)), key=lambda i: -lengths[i]):
        if batch and (len(batch) == size or lengths[position] < share * lengths[batch[0]]):
            yield batch
            batch = []
        batch.append(position)
    if batch:
        yield batch


def _no_repeat(size: int, start: int) -> Callable[[Any, Any], Any]:
    """transformers' rule, kept off the prompt, which a reply should be free to quote."""
    rule = transformers.NoRepeatNGramLogitsProcessor(size)
    return lambda tokens, scores: rule(tokens[:, start:], scores)


def _load(loader: Any, options: Options, **arguments: Any) -> Any:
    return pretrained.load(loader, options.model, revision=options.revision, **arguments)


def _load_model(options: Options) -> Any:
    config = _load(transformers.AutoConfig, options)
    if any(name.endswith("ForMaskedLM") for name in config.architectures or ()):
        raise HarnessError(f"{options.model} fills in masked words; it cannot write a reply")
    loader = (
        transformers.AutoModelForSeq2SeqLM
        if config.is_encoder_decoder
        else transformers.AutoModelForCausalLM
    )
    model, report = _load(
        loader, options, dtype=_DTYPES[options.precision], output_loading_info=True
    )
    if missing := report["missing_keys"]:  # transformers would fill them with random numbers
        raise HarnessError(
            f"{options.model} is not a whole language model: it has no weights for {min(missing)}"
        )
    return model


def _hub_commit(options: Options) -> str | None:
    """The cache keeps each commit's files in a folder named after it."""
    if Path(options.model).exists():
        return None
    config = try_to_load_from_cache(options.model, "config.json", revision=options.revision)
    return Path(config).parent.name if isinstance(config, str) else None


def _tokenizer_name(tokenizer: Any) -> str:
    """The same for all models that share a vocabulary, whose perplexities can be compared."""
    tokens = tokenizer.get_vocab()
    return f"{type(tokenizer).__name__}-{len(tokens)}-{vocabulary_fingerprint(tokens)}-cased"


def _window(config: Any, tokenizer: Any) -> int:
    """The most tokens that the model reads at once. T5 states it only in its tokeniser."""
    positions = getattr(config.get_text_config(), "max_position_embeddings", None)
    return int(positions or tokenizer.model_max_length)
