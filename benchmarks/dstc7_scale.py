"""Time and memory of loading, vocabulary and retrieval on invented files of DSTC7's shape.

python benchmarks/dstc7_scale.py write FOLDER 0.1    # a tenth of DSTC7's training split
python benchmarks/dstc7_scale.py measure FOLDER      # prints one JSON object
"""

import argparse
import hashlib
import json
import resource
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

TURNS, FACTS = 2_364_228, 15_180_800  # in the real training split
PAGES = 28_000  # a guess, as are the lengths below
LONGEST_PAGE = 10_000
WORDS_PER_FACT, WORDS_PER_TURN, CONTEXT_WORDS = 18, 20, 200
OPEN_THREADS = 50  # their turns are interleaved, as in a file in time order
COMMON = ". the , of and to in a is that it was for on i you 1998 ( ) don't it's ? [ 12 ] café"


class Writer:
    """Invents text from a million words with Zipf's frequencies."""

    def __init__(self, seed: int = 0) -> None:
        self.random = np.random.default_rng(seed)
        syllables = [consonant + vowel for consonant in "bcdfghjklmnprstvwxyz" for vowel in "aeiou"]
        tails = ["", *syllables]
        invented = [a + b + c for c in tails for b in syllables for a in syllables]
        self.words = np.array(COMMON.split() + invented, dtype=object)
        self.cumulative = np.cumsum(1 / np.arange(1, len(self.words) + 1) ** 1.1)

    def texts(self, count: int, mean_words: int) -> list[str]:
        lengths = self.random.geometric(1 / mean_words, count)
        draws = self.random.uniform(0, self.cumulative[-1], lengths.sum())
        words = self.words[np.searchsorted(self.cumulative, draws)].tolist()
        ends = lengths.cumsum().tolist()
        return [" ".join(words[start:end]) for start, end in zip([0, *ends], ends, strict=False)]

    def shares(self, total: int, parts: int) -> list[int]:
        """Unequal sizes with this sum."""
        weights = self.random.lognormal(size=parts)
        return self.random.multinomial(total, weights / weights.sum()).tolist()

    def thread(self, conversation: str, turns: int) -> list[str]:
        """Each turn answers one of the earlier ones."""
        rows, paths = [], [["START"]]
        for text in self.texts(turns, WORDS_PER_TURN):
            path = paths[self.random.integers(1, len(paths)) if rows else 0]
            context = " EOS ".join(path if len(path) < 8 else path[:2] + path[-5:]).split()
            if len(context) > CONTEXT_WORDS:
                context = ["...", *context[-CONTEXT_WORDS:]]
            rows.append(row(conversation, "1", str(min(len(path), 7)), " ".join(context), text))
            paths.append([*path, text])
        return rows


def row(*cells: str) -> str:
    text = "\t".join(("invented", *cells))
    return f"{hashlib.sha224(text.encode()).hexdigest()}\t{text}\r\n"


def write(folder: Path, share: float) -> None:
    """Write train.convos.txt and train.facts.txt at a share of the real size."""
    writer, pages = Writer(), round(PAGES * share)
    huge = max(1, pages // 200)
    sizes = [LONGEST_PAGE] * huge
    sizes += writer.shares(round(FACTS * share) - sum(sizes), pages - huge)
    writer.random.shuffle(sizes)
    turns = writer.shares(round(TURNS * share), pages)
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "train.facts.txt").open("x", encoding="utf-8", newline="") as file:
        for page, size in enumerate(sizes):
            for number, text in enumerate(writer.texts(size, WORDS_PER_FACT)):
                fact = text if number % 7 else f"<p> {text} </p>"
                file.write(row(f"c{page}", "example.org", fact))
    with (folder / "train.convos.txt").open("x", encoding="utf-8", newline="") as file:
        for first in range(0, pages, OPEN_THREADS):
            threads = range(first, min(first + OPEN_THREADS, pages))
            rows = [line for page in threads for line in writer.thread(f"c{page}", turns[page])]
            writer.random.shuffle(rows)
            file.writelines(rows)


def measure(folder: Path) -> dict[str, float]:
    """What `harness run --system scheme2` does to the training split before its first step."""
    import torch

    from harness.datasets import count_overlap, data_hash, dstc7
    from reference_models.thesis.corpus import Corpus
    from reference_models.thesis.fact_choice import FactChooser
    from reference_models.thesis.fact_vectors import FactVectors
    from reference_models.thesis.options import Scheme2Options

    figures = {}

    def timed(name, work):
        start, cpu = time.perf_counter(), time.process_time()
        result = work()
        figures[f"{name}_seconds"] = round(time.perf_counter() - start, 1)
        figures[f"{name}_cpu_seconds"] = round(time.process_time() - cpu, 1)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        figures[f"{name}_peak_mb"] = round(peak * (1 if sys.platform == "darwin" else 1024) / 1e6)
        return result

    options = Scheme2Options()
    with tempfile.TemporaryDirectory() as cache:
        path = Path(cache) / "vectors.sqlite"
        vectors = timed("start", lambda: FactVectors(options.encoder, torch.device("cpu"), path))
        train = timed("load", lambda: dstc7.load(folder, "train"))
        timed("check", lambda: (data_hash(train), count_overlap(train, [])))
        chooser = FactChooser(options, vectors.encoder.words_seen)
        corpus = timed("prepare", lambda: Corpus(train, options, chooser))
    return {"turns": len(train), "pairs": len(corpus), **figures}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("action", choices=["write", "measure"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("share", type=float, nargs="?", default=0.1)
    args = parser.parse_args()
    if args.action == "write":
        write(args.folder, args.share)
    else:
        print(json.dumps(measure(args.folder)))
