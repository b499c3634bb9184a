"""GPT-2 as a reply generator, on the shared layers, trainer and decoder."""
