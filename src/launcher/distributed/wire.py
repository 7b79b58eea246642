"""Nested state as bytes. Tensors and plain values only: nothing here unpickles freely."""

import io
from typing import Any

import torch


def encode(state: Any) -> bytearray:
    buffer = io.BytesIO()
    torch.save(state, buffer)
    return bytearray(buffer.getbuffer())


def decode(content: bytes | bytearray | memoryview) -> Any:
    return torch.load(io.BytesIO(content), map_location="cpu", weights_only=True)
