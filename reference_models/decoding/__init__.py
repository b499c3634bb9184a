"""The one decoder: batched greedy and beam search over any network that keeps a cache."""

from reference_models.decoding.network import Cache, Hypothesis, Network, Search
from reference_models.decoding.search import decode

__all__ = ["Cache", "Hypothesis", "Network", "Search", "decode"]
