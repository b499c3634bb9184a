"""The parts of a pre-norm Transformer, shared by the thesis models and GPT-2."""
