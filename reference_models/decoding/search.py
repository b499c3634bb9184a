"""Greedy and beam search. An example leaves its batch as soon as it is done."""

import math
from collections.abc import Sequence
from itertools import count
from typing import Any, TypeVar

import torch
from torch import Tensor

from reference_models.decoding.network import Hypothesis, Network, Search
from reference_models.highest import argmax, highest

Input = TypeVar("Input")


@torch.inference_mode()
def decode(
    network: Network[Input, Any], inputs: Sequence[Input], search: Search
) -> list[list[Hypothesis]]:
    """For each input of one batch, up to `search.beams` finished hypotheses, likeliest first."""
    return (greedy_search if search.beams == 1 else beam_search)(network, inputs, search)


def greedy_search(
    network: Network[Input, Any], inputs: Sequence[Input], search: Search
) -> list[list[Hypothesis]]:
    logits, cache = network.prefill(inputs, search)
    replies: list[list[int]] = [[] for _ in inputs]
    running = list(replies)
    history = logits.new_zeros(len(inputs), 1, 0, dtype=torch.long)  # [batch, 1, length]
    for length in count():
        tokens = argmax(_constrain(logits, history, search))
        history = torch.cat([history, tokens[:, :, None]], dim=2)
        chosen = tokens[:, 0].tolist()
        for reply, token in zip(running, chosen, strict=True):
            if token != search.end:
                reply.append(token)
        rows = [row for row, token in enumerate(chosen) if token != search.end]
        if not rows or length + 1 == search.max_tokens:
            break
        if len(rows) < len(running):
            cache.keep(rows)
            history, tokens, running = history[rows], tokens[rows], [running[row] for row in rows]
        logits = network.step(tokens, cache)
    return [[Hypothesis(reply, None)] for reply in replies]


def beam_search(
    network: Network[Input, Any], inputs: Sequence[Input], search: Search
) -> list[list[Hypothesis]]:
    """A search stops once its top hypothesis has ended and `search.beams` have finished."""
    logits, cache = network.prefill(inputs, search)
    finished = [_Finished(search.beams) for _ in inputs]
    running = list(finished)
    scores = torch.zeros(len(inputs), 1, device=logits.device)  # [batch, beams]
    history = scores.new_zeros(len(inputs), 1, 0, dtype=torch.long)  # [batch, beams, length]
    for length in count():
        scores, parents, tokens = _best_extensions(logits, scores, history, search)
        history = torch.take_along_dim(history, parents[:, :, None], dim=1)
        history = torch.cat([history, tokens[:, :, None]], dim=2)
        at_limit = length + 1 == search.max_tokens
        ended = ((tokens == search.end) | at_limit) & scores.isfinite()
        for (row, beam), reply, score in zip(
            ended.nonzero().tolist(), history[ended].tolist(), scores[ended].tolist(), strict=True
        ):
            reply = reply[:-1] if reply[-1] == search.end else reply
            running[row].add(Hypothesis(reply, score), is_top=beam == 0)
        scores = scores.masked_fill(ended, -math.inf)
        rows = [row for row, example in enumerate(running) if not example.is_complete()]
        if not rows or at_limit:
            break
        cache.follow(parents)
        if len(rows) < len(running):
            cache.keep(rows)
            scores, history, tokens = scores[rows], history[rows], tokens[rows]
            running = [running[row] for row in rows]
        logits = network.step(tokens, cache)
    return [example.likeliest() for example in finished]


class _Finished:
    """The hypotheses of one example that have ended."""

    def __init__(self, wanted: int) -> None:
        self.wanted = wanted
        self.hypotheses: list[Hypothesis] = []
        self.top_has_ended = False

    def add(self, hypothesis: Hypothesis, is_top: bool) -> None:
        self.hypotheses.append(hypothesis)
        self.top_has_ended |= is_top

    def is_complete(self) -> bool:
        return self.top_has_ended and len(self.hypotheses) >= self.wanted

    def likeliest(self) -> list[Hypothesis]:
        return sorted(self.hypotheses, key=lambda h: -(h.log_probability or 0.0))[: self.wanted]


def _best_extensions(
    logits: Tensor, scores: Tensor, history: Tensor, search: Search
) -> tuple[Tensor, Tensor, Tensor]:
    """The scores, parent beams and tokens of the next beams, each [batch, beams], best first."""
    per_beam = min(search.beams, logits.shape[-1])
    # A CPU is faster on one example at a time, whose logits stay in its cache.
    size = 1 if logits.is_cpu else len(logits)
    best = [
        highest(_constrain(part.log_softmax(-1, dtype=torch.float32), said, search), per_beam)
        for part, said in zip(logits.split(size), history.split(size), strict=True)
    ]
    gains, tokens = (torch.cat(parts) for parts in zip(*best, strict=True))
    totals = (scores[:, :, None] + gains).flatten(1)
    scores, picks = totals.topk(min(search.beams, totals.shape[1]))
    return scores, picks // per_beam, tokens.flatten(1).gather(1, picks)


def _constrain(logits: Tensor, history: Tensor, search: Search) -> Tensor:
    """Overwrites [batch, beams, vocabulary], given the tokens so far: [batch, beams, length]."""
    length = history.shape[2]
    banned = [*search.banned, search.end] if length < search.min_tokens else list(search.banned)
    if banned:
        logits[:, :, banned] = -math.inf
    if search.repeat_penalty:
        logits.scatter_add_(2, history, logits.new_full(history.shape, -search.repeat_penalty))
    if 0 < search.no_repeat <= length:
        runs = history.unfold(2, search.no_repeat, 1)  # [batch, beams, runs, no_repeat]
        would_repeat = (runs[..., :-1] == runs[:, :, -1:, 1:]).all(-1)
        penalties = torch.where(would_repeat, -math.inf, 0.0)
        logits.scatter_add_(2, runs[..., -1], penalties)
    return logits
