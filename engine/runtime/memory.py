"""A worker's memory: what its models take, for the manifest, and how its garbage is collected."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

import psutil

Memory = dict[str, dict[str, int]]  # bytes by stage, then by kind: "ram" or "gpu"

_YOUNG_OBJECTS = 400_000  # more than the rows in flight hold, so that only cycles start a collection


def collect_seldom() -> None:
    """For a process that has loaded all it needs. Its libraries are a million objects that never die."""
    gc.freeze()
    gc.set_threshold(_YOUNG_OBJECTS)


def resident_bytes() -> int:
    return psutil.Process().memory_info().rss


def available_bytes() -> int:
    """Within a container's limit, and as Ray counts them when it ends a worker for want of memory."""
    from ray._private.utils import estimate_available_memory

    return estimate_available_memory()


@contextmanager
def loading(memory: Memory, stage: str, gpus: int) -> Iterator[None]:
    """Add what this process, and its first GPU, grow by to the stage's memory."""
    before = _in_use(gpus)
    yield
    taken = memory.setdefault(stage, {})
    for kind, size in _in_use(gpus).items():
        taken[kind] = taken.get(kind, 0) + max(0, size - before[kind])


def _in_use(gpus: int) -> dict[str, int]:
    if not gpus:
        return {"ram": resident_bytes()}
    import torch

    free, total = torch.cuda.mem_get_info()
    return {"ram": resident_bytes(), "gpu": total - free}
