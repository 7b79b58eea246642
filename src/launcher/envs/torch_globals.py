"""Sets, for one block, the global state of torch that torchgfn and users' code depend on."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

_CPU = torch.device("cpu")


@contextmanager
def default_dtype(dtype: torch.dtype) -> Iterator[None]:
    """torchgfn makes its tensors in the default dtype, so that is how to choose its precision."""
    previous = torch.get_default_dtype()
    torch.set_default_dtype(dtype)
    try:
        yield
    finally:
        torch.set_default_dtype(previous)


@contextmanager
def seeded(key: int, device: torch.device = _CPU) -> Iterator[None]:
    """Key torch's global generators, for code that draws from nothing else, and restore them."""
    on_gpu = device.type == "cuda"
    with torch.random.fork_rng([device] if on_gpu else []):
        torch.default_generator.manual_seed(key)
        if on_gpu:
            torch.cuda.manual_seed(key)
        yield
