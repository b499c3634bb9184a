"""The papers' models as a plain PyTorch library. It knows nothing of the harness."""
