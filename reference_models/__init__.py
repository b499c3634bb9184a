"""The papers' models as a plain PyTorch library. It knows nothing of the harness."""

import os
from pathlib import Path

# oneDNN keeps a compiled kernel for every matrix shape it has seen. Packed batches never repeat a
# shape, so its default caches of 1,024 grow by gigabytes.
os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "32")
os.environ.setdefault("LRU_CACHE_CAPACITY", "32")
# Huge pages for large tensors, where the system offers them: far fewer page faults in each step.
if Path("/sys/kernel/mm/transparent_hugepage").exists():
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
