"""The machine: its name, its plain matrix rate, and the memory that a process takes. Linux only."""

import os
import platform
import re
import statistics
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import torch

from deberta_kernels.cpu import CpuOperations, has_bf16
from deberta_kernels.weights import Affine
from engine.models.nli.packed import int8_product

MEGABYTE = 1e6


def hardware(device: str) -> str:
    if device != "cpu":
        return torch.cuda.get_device_name(device)
    model = re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text())
    units = torch.backends.cpu.get_cpu_capability() + (" with bf16" if has_bf16() else "")
    return f"{model[1] if model else platform.machine()}, {units}, {torch.get_num_threads()} threads"


def matrix_rate(device: str, precision: str) -> float:
    """FLOP/s of DeBERTa-v3-large's widest product, through the fastest library at hand."""
    dtype, tokens = getattr(torch, precision), 1024 if device == "cpu" else 32_768
    rows = torch.randn(tokens, 1024, device=device).to(dtype)
    affine = Affine(torch.randn(4096, 1024, device=device).to(dtype), rows.new_zeros(4096))
    products: list[Callable[[], object]] = [partial(torch.nn.functional.linear, rows, *affine)]
    if dtype == torch.int8:
        multiply = int8_product()(affine.weight, torch.ones(4096), torch.zeros(4096), torch.float32)
        products = [partial(multiply, rows.to(torch.uint8))]
    elif device == "cpu":
        products.append(partial(CpuOperations(dtype).linear(affine), rows))
        if dtype == torch.float32:
            products.append(partial(rows.numpy().dot, affine.weight.T.contiguous().numpy()))

    def seconds(product: Callable[[], object]) -> float:
        repeats, started = 1 if device == "cpu" else 50, time.perf_counter()
        for _ in range(repeats):
            product()
        if device != "cpu":
            torch.cuda.synchronize(device)
        return (time.perf_counter() - started) / repeats

    fastest = min(statistics.median(seconds(product) for _ in range(5)) for product in products)
    return 2 * tokens * 1024 * 4096 / fastest


class Peaks:
    """This process's largest resident memory and VRAM while it is watched, in bytes.

    NVML sees what torch's counters miss, but in a container it cannot tell processes apart. So VRAM is how
    the card's use changes while this process is watched, and the others must be idle then.
    """

    def __init__(self, device: str) -> None:
        self._device = device if device != "cpu" and find_spec("pynvml") else None
        self._held = self.ram = self.vram = 0

    def _card(self) -> int:
        return torch.cuda.device_memory_used(self._device) if self._device else 0

    @contextmanager
    def watch(self) -> Iterator[None]:
        others, done = self._card() - self._held, threading.Event()

        def sample() -> None:
            pages = int(Path("/proc/self/statm").read_text().split()[1])
            self._held = self._card() - others
            self.ram = max(self.ram, pages * os.sysconf("SC_PAGE_SIZE"))
            self.vram = max(self.vram, self._held)

        def keep_sampling() -> None:
            while not done.wait(0.02):
                sample()

        sampler = threading.Thread(target=keep_sampling)
        sampler.start()
        try:
            yield
        finally:
            done.set()
            sampler.join()
            sample()
