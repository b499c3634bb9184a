"""The sequential selector: an LSTM that points at one encoded fact after another."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from reference_models.dialogue import Prompt


class Selection(NamedTuple):
    chosen: list[list[int]]  # for each example, positions of its facts in the order picked
    log_probabilities: Tensor  # [batch], of those picks and of stopping after them

    def facts_of(self, prompts: Sequence[Prompt]) -> list[list[str]]:
        return [[p.facts[i] for i in picks] for p, picks in zip(prompts, self.chosen, strict=True)]


class Pointer(nn.Module):
    def __init__(self, fact_width: int, width: int) -> None:
        super().__init__()
        self.stop = nn.Parameter(torch.randn(fact_width) * 0.1)
        self.first_state = nn.Parameter(torch.randn(2, width) * 0.1)  # hidden state and cell
        self.lstm = nn.LSTMCell(fact_width, width)
        self.of_fact = nn.Linear(fact_width, width)
        self.of_state = nn.Linear(width, width, bias=False)
        self.score = nn.Linear(width, 1, bias=False)

    def forward(
        self,
        facts: Sequence[Tensor],
        max_facts: int,
        *,
        sample: bool = False,
        labels: Sequence[Sequence[int]] | None = None,
    ) -> Selection:
        """Pick the likeliest facts, sampled ones, or the labels. Each example has [facts, width].

        No fact is picked twice, and the stop symbol is open only after a first pick.
        """
        # Column 0 is the stop symbol.
        vectors = pad_sequence([torch.cat([self.stop[None], f]) for f in facts], batch_first=True)
        keys, rows = self.of_fact(vectors), torch.arange(len(facts), device=vectors.device)
        counts = rows.new_tensor([len(f) for f in facts])
        columns = torch.arange(vectors.shape[1], device=vectors.device)
        open_facts = (columns > 0) & (columns <= counts[:, None])
        hidden, cell = self.first_state[:, None].expand(-1, len(facts), -1)
        total, picks = vectors.new_zeros(len(facts)), []
        for turn in range(max_facts):
            can_stop = (counts == 0) | (turn > 0)
            allowed = open_facts | ((columns == 0) & can_stop[:, None])
            scores = self.score(torch.tanh(keys + self.of_state(hidden)[:, None]))[:, :, 0]
            log_probabilities = scores.float().masked_fill(~allowed, -torch.inf).log_softmax(-1)
            if labels is not None:
                pick = rows.new_tensor([a[turn] + 1 if turn < len(a) else 0 for a in labels])
            elif sample:
                pick = torch.multinomial(log_probabilities.exp(), 1)[:, 0]
            else:
                pick = log_probabilities.argmax(-1)
            total = total + log_probabilities[rows, pick]
            picks.append(pick)
            # After stopping, only stopping is left, which is then certain and costs nothing.
            open_facts = open_facts & (columns != pick[:, None]) & (pick > 0)[:, None]
            hidden, cell = self.lstm(vectors[rows, pick], (hidden, cell))
        chosen = [[pick - 1 for pick in row if pick] for row in torch.stack(picks, 1).tolist()]
        return Selection(chosen, total)
