"""Aligning a reply with a reference. The beam search is the jar's, step for step.

A candidate links `a` reply tokens, starting at `i`, with `b` reference tokens, starting at `j`.
Candidates are listed by `j`, and each is one integer that sorts by (i, a, b).
"""

from typing import NamedTuple

import numpy as np

from harness.metrics.arrays import Array, Ragged
from harness.metrics.meteor.compiled import compiled
from harness.metrics.meteor.lexicon import Words

BEAM = 40
MAX_CANDIDATES = 2**25  # of one pair: about 5,800 copies of one word on both sides
COUNTS = 23
EXACT, STEM, SYNONYM, PARAPHRASE = range(4)
NONE = -1
GAIN = 2**24  # a state's cost is its chunks minus this times its gain
COST, DISTANCE, PARENT, TAKEN = range(4)  # the fields of a successor
OPEN_END, REFERENCE_END, USED = range(2, 5)  # a state has these after COST and DISTANCE


class Side(NamedTuple):
    """The replies or the references."""

    tokens: Array
    starts: Array
    phrases: Array  # see `Phrases.at`


class Scratch(NamedTuple):
    """Working memory that all pairs share."""

    candidates: Array
    first_candidate: Array  # for each j
    synset_holder: Array  # for each synset, a token that is in it
    first_span: Array  # for each of the replies' phrases, where this reply first has it, or 0
    next_span: Array  # for each span of this reply, the next one with the same phrase, or 0


@compiled
def count_pairs(
    replies: Side,
    references: Side,
    reference_starts: Array,
    words: Words,
    links: tuple[Ragged, Ragged],
    scratch: Scratch,
    counts: Array,
) -> int:
    """Fill in each reference's counts. Returns the reply with too many candidates, or NONE."""
    for example in range(len(reference_starts) - 1):
        start, end = replies.starts[example], replies.starts[example + 1]
        reply, reply_phrases = replies.tokens[start:end], replies.phrases[start:end]
        _chain_spans(reply_phrases, scratch.first_span, scratch.next_span)
        for pair in range(reference_starts[example], reference_starts[example + 1]):
            start, end = references.starts[pair], references.starts[pair + 1]
            reference, phrases = references.tokens[start:end], references.phrases[start:end]
            if not _list_candidates(reply, reference, phrases, words, links, scratch):
                return example
            first = scratch.first_candidate[: len(reference) + 1]
            taken, counts[pair, 20] = _search(len(reply), scratch.candidates, first)
            _count_matches(reply, reference, taken, words.is_function, counts[pair])
        for phrase in reply_phrases.flat:
            scratch.first_span[phrase] = 0
    return NONE


@compiled
def _unpack(candidate: int) -> tuple[int, int, int, int]:
    """i, a, b and the kind."""
    return candidate >> 8, candidate >> 5 & 7, candidate >> 2 & 7, candidate & 3


@compiled
def _pack(span: int, b: int, kind: int) -> int:
    """A span of the reply is 8 * i + a."""
    return span << 5 | b << 2 | kind


@compiled
def _chain_spans(phrases: Array, first_span: Array, next_span: Array) -> None:
    for i in range(len(phrases) - 1, -1, -1):
        for a, phrase in enumerate(phrases[i], 1):
            if phrase:
                next_span[8 * i + a], first_span[phrase] = first_span[phrase], 8 * i + a


@compiled
def _list_candidates(
    reply: Array,
    reference: Array,
    phrases: Array,
    words: Words,
    links: tuple[Ragged, Ragged],
    scratch: Scratch,
) -> bool:
    """List them in the jar's order, which decides ties. False if there are too many."""
    candidates, first_candidate, synset_holder, first_span, next_span = scratch
    hashes, stems, _, synset_starts, synsets = words
    identical = len(reply) == len(reference)
    for j in range(len(reference)):
        identical = identical and hashes[reply[j]] == hashes[reference[j]]
    size = 0
    for j, theirs in enumerate(reference):
        first_candidate[j] = size
        if size > MAX_CANDIDATES:
            return False
        for i, ours in enumerate(reply):
            if hashes[ours] == hashes[theirs]:
                candidates[size] = _pack(8 * i + 1, 1, EXACT)
                size += 1
        if identical:
            continue
        for i, ours in enumerate(reply):
            if stems[ours] == stems[theirs] and hashes[ours] != hashes[theirs]:
                candidates[size] = _pack(8 * i + 1, 1, STEM)
                size += 1
        for entry in range(synset_starts[theirs], synset_starts[theirs + 1]):
            synset_holder[synsets[entry]] = theirs
        for i in range(len(reply) if synset_starts[theirs] < synset_starts[theirs + 1] else 0):
            for entry in range(synset_starts[reply[i]], synset_starts[reply[i] + 1]):
                if synset_holder[synsets[entry]] == theirs and hashes[reply[i]] != hashes[theirs]:
                    candidates[size] = _pack(8 * i + 1, 1, SYNONYM)
                    size += 1
                    break
        size = _list_paraphrases(phrases[j], links[0], first_span, next_span, candidates, size)
        backward = size
        size = _list_paraphrases(phrases[j], links[1], first_span, next_span, candidates, size)
        if size - backward > 1:
            candidates[backward:size].sort()
    first_candidate[len(reference)] = size
    return True


@compiled
def _list_paraphrases(
    phrases: Array, links: Ragged, first_span: Array, next_span: Array, candidates: Array, size: int
) -> int:
    for b, phrase in enumerate(phrases, 1):
        for entry in range(links.starts[phrase], links.starts[phrase + 1]):
            span = first_span[links.values[entry]]
            while span:
                candidates[size] = _pack(span, b, PARAPHRASE)
                size += 1
                span = next_span[span]
    return size


@compiled
def _find_forced(reply_length: int, candidates: Array, first: Array) -> Array:
    """For each j, whether a candidate starts there that shares no token with any other."""
    ours, theirs = np.zeros(reply_length, np.int64), np.zeros(len(first), np.int64)
    for j in range(len(first) - 1):
        for position in range(first[j], first[j + 1]):
            i, a, b, _ = _unpack(candidates[position])
            for offset in range(a):
                ours[i + offset] += 1
            for offset in range(b):
                theirs[j + offset] += 1
    forced = np.zeros(len(first), np.bool_)
    for j in range(len(first) - 1):
        if first[j + 1] - first[j] == 1:
            i, a, b, _ = _unpack(candidates[first[j]])
            forced[j] = ours[i : i + a].sum() == a and theirs[j : j + b].sum() == b
    return forced


@compiled
def _search(reply_length: int, candidates: Array, first: Array) -> tuple[Array, int]:
    """The candidate taken at each j, or NONE, and the number of chunks."""
    forced = _find_forced(reply_length, candidates, first)
    steps = np.empty((len(first) - 1, BEAM, 4), np.int64)
    states = np.zeros((BEAM, USED + reply_length // 32 + 1), np.int64)
    spare = np.empty_like(states)
    states[0, OPEN_END], size = NONE, 1
    searched = np.zeros(len(steps), np.bool_)
    any_open = False
    for j in range(len(steps)):
        if any_open or first[j] < first[j + 1]:  # or else every state would stay as it is
            here = candidates[first[j] : first[j + 1]]
            size = _expand(states[:size], j, here, forced[j], steps[j])
            any_open = _advance(states, j, steps[j, :size], spare)
            states, spare, searched[j] = spare, states, True
    best = 0
    for state in range(size):
        states[state, COST] += states[state, OPEN_END] != NONE
        if _outranks(states[state, COST], states[state, DISTANCE], states, best):
            best = state
    chunks = states[best, COST] % GAIN
    taken = np.full(len(steps), NONE)
    for j in range(len(steps) - 1, -1, -1):
        if searched[j]:
            taken[j], best = steps[j, best, TAKEN], steps[j, best, PARENT]
    return taken, chunks


@compiled
def _expand(states: Array, j: int, candidates: Array, forced: bool, successors: Array) -> int:
    """Rank the successors of all states at j, keep the best, and return how many those are."""
    size = 0
    for parent in range(len(states)):
        cost, distance = states[parent, COST], states[parent, DISTANCE]
        open_end = states[parent, OPEN_END]
        if j < states[parent, REFERENCE_END]:
            size = _offer(successors, size, (cost, distance, parent, NONE))
            continue
        for candidate in candidates:
            i, a, b, kind = _unpack(candidate)
            is_free = True
            for token in range(i, i + a):
                is_free &= not states[parent, USED + (token >> 5)] >> (token & 31) & 1
            if is_free:
                gain = 2 if kind == EXACT else a // 2 + b // 2
                after = cost - GAIN * gain + (open_end != NONE and open_end != i)
                if size < BEAM or _outranks(after, distance, successors, BEAM - 1):
                    size = _offer(
                        successors, size, (after, distance, parent, _pack(8 * i + a, b, kind))
                    )
                distance += abs(i - j)  # the jar charges this to the successors that follow
        if not forced:
            size = _offer(successors, size, (cost + (open_end != NONE), distance, parent, NONE))
    return size


@compiled
def _outranks(cost: int, distance: int, rows: Array, row: int) -> bool:
    return (cost, distance) < (rows[row, COST], rows[row, DISTANCE])


@compiled
def _offer(ranked: Array, size: int, successor: tuple[int, int, int, int]) -> int:
    """Insert behind all that are as good, dropping whatever falls off the beam."""
    place = size
    while place > 0 and _outranks(successor[COST], successor[DISTANCE], ranked, place - 1):
        if place < BEAM:
            for field in range(4):
                ranked[place, field] = ranked[place - 1, field]
        place -= 1
    if place < BEAM:
        for field in range(4):
            ranked[place, field] = successor[field]
    return min(size + 1, BEAM)


@compiled
def _advance(states: Array, j: int, successors: Array, new: Array) -> bool:
    """Turn the successors into states, and say whether any has an open end."""
    any_open = False
    for row in range(len(successors)):
        for field in range(OPEN_END, states.shape[1]):
            new[row, field] = states[successors[row, PARENT], field]
        new[row, COST], new[row, DISTANCE] = successors[row, COST], successors[row, DISTANCE]
        if successors[row, TAKEN] != NONE:
            i, a, b, _ = _unpack(successors[row, TAKEN])
            new[row, OPEN_END], new[row, REFERENCE_END] = i + a, j + b
            for token in range(i, i + a):
                new[row, USED + (token >> 5)] |= 1 << (token & 31)
        elif j >= new[row, REFERENCE_END]:
            new[row, OPEN_END] = NONE
        any_open |= new[row, OPEN_END] != NONE
    return any_open


@compiled
def _count_matches(
    reply: Array, reference: Array, taken: Array, is_function: Array, counts: Array
) -> None:
    """All of the jar's 23 counts but the chunks."""
    for side, text in enumerate((reply, reference)):
        counts[side] = len(text)
        for token in text:
            counts[2 + side] += is_function[token]
    for j, candidate in enumerate(taken):
        if candidate != NONE:
            i, a, b, kind = _unpack(candidate)
            for side, span in enumerate((reply[i : i + a], reference[j : j + b])):
                counts[21 + side] += len(span)
                for token in span:
                    counts[4 + 4 * kind + 2 * is_function[token] + side] += 1
