"""KnowledGPT (Zhao et al. 2020): a selector picks the facts that GPT-2 reads."""
