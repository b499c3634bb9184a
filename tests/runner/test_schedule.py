from hypothesis import given, settings
from hypothesis import strategies as st

from harness import Example
from harness.runner.schedule import chunks, waves

turns = st.lists(st.tuples(st.sampled_from(["", "a", "b", "c"]), st.integers(0, 6)), min_size=1)


@settings(derandomize=True, deadline=None, database=None, max_examples=60)
@given(turns, st.integers(1, 5))
def test_every_prompt_is_sent_once_and_after_its_conversations_earlier_ones(turns, size):
    examples = [Example(str(i), ("x",) * n, (), "", group=g) for i, (g, n) in enumerate(turns)]
    cut = [(n, chunk) for n, wave in enumerate(waves(examples)) for chunk in chunks(wave, size)]
    wave_of = {example.id: n for n, chunk in cut for example in chunk}
    assert sum(len(chunk) for _, chunk in cut) == len(wave_of) == len(examples)
    assert all(0 < len(chunk) <= size for _, chunk in cut)
    for one in examples:
        earlier = [
            wave_of[other.id]
            for other in examples
            if one.group and other.group == one.group and len(other.history) < len(one.history)
        ]
        assert wave_of[one.id] == max(earlier, default=-1) + 1  # and no later than need be
