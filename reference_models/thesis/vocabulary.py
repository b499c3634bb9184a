"""One word list, shared by source and target."""

from collections.abc import Iterable, Sequence

from reference_models.words import PLACEHOLDERS

SPECIALS = ("<unk>", "<s>", "</s>", *PLACEHOLDERS)
UNKNOWN, START, END = range(3)
NEVER_SAID = tuple(index for index in range(len(SPECIALS)) if index != END)


class Vocabulary:
    def __init__(self, words: Sequence[str]) -> None:
        """`words` begins with `SPECIALS`."""
        self.words = list(words)
        self._ids = {word: index for index, word in enumerate(words)}

    def __len__(self) -> int:
        return len(self.words)

    def encode(self, words: Iterable[str]) -> list[int]:
        return [self._ids.get(word, UNKNOWN) for word in words]

    def decode(self, ids: Iterable[int]) -> list[str]:
        return [self.words[index] for index in ids]
