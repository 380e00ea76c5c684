"""One run: its settings, the training loop and its scores. It needs neither Ray nor a store."""

import os
from pathlib import Path

# Large tensors then take far fewer page faults. torch looks once, as it makes its first tensor,
# which may be while a plug-in is checked.
if Path("/sys/kernel/mm/transparent_hugepage").exists():
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
