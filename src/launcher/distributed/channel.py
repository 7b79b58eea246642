"""Messages of typed arrays between two ranks, with at most one in flight each way."""

import math
import struct
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from numpy.typing import NDArray

from launcher.distributed.group import with_peers
from launcher.errors import LauncherError

# gloo must know a message's size to receive it. A first frame of fixed size can be awaited ahead
# of time, so that a small message arrives while the receiver works; a larger one adds a second.
_FRAME = 4096
_DTYPES = tuple(map(np.dtype, ("?", "u1", "i1", "i2", "i4", "i8", "f4", "f8")))
_HEADER = struct.Struct("<qq")  # total bytes, arrays
_ARRAY = struct.Struct("<qqq")  # dtype, rows, columns (-1 for a vector)
_TAG = 1


def pack(arrays: Sequence[NDArray[Any]]) -> bytearray:
    content = bytearray(_HEADER.size)
    for array in arrays:
        rows, columns = array.shape if array.ndim == 2 else (*array.shape, -1)
        content += _ARRAY.pack(_DTYPES.index(array.dtype), rows, columns)
        content += array.tobytes() + bytes(-array.nbytes % 8)
    _HEADER.pack_into(content, 0, len(content), len(arrays))
    return content


def unpack(content: bytearray) -> list[NDArray[Any]]:
    arrays, offset = [], _HEADER.size
    try:
        for _ in range(_HEADER.unpack_from(content)[1]):
            code, rows, columns = _ARRAY.unpack_from(content, offset)
            shape = (rows,) if columns < 0 else (rows, columns)
            array = np.frombuffer(content, _DTYPES[code], math.prod(shape), offset + _ARRAY.size)
            arrays.append(array.reshape(shape))
            offset += _ARRAY.size + array.nbytes + -array.nbytes % 8
    except (struct.error, IndexError, ValueError) as error:
        raise LauncherError(f"A rank sent a malformed message: {error}") from None
    return arrays


class Channel:
    def __init__(self, peer: int, timeout: float) -> None:
        assert dist.group.WORLD is not None
        self._group = dist.group.WORLD
        self._peer = peer
        self._timeout = timedelta(seconds=timeout)
        self._sending: list[dist.Work] = []
        self._receiving: dist.Work | None = None
        self._frame = bytearray(_FRAME)
        self._frame_tensor = _as_tensor(self._frame)

    def send(self, arrays: Sequence[NDArray[Any]]) -> None:
        """Start to send, once the peer has taken the message before: that is the back-pressure."""
        self.flush()
        content = _as_tensor(pack(arrays).ljust(_FRAME, b"\0"))
        frames = [content] if len(content) == _FRAME else [content[:_FRAME], content[_FRAME:]]
        self._sending = [with_peers(self._group.send, [f], self._peer, _TAG) for f in frames]

    def flush(self) -> None:
        for work in self._sending:
            with_peers(work.wait, self._timeout)
        self._sending = []

    def expect(self) -> dist.Work:
        """Let the next message arrive in the background."""
        if self._receiving is None:
            self._receiving = with_peers(self._group.recv, [self._frame_tensor], self._peer, _TAG)
        return self._receiving

    def receive(self) -> list[NDArray[Any]]:
        with_peers(self.expect().wait, self._timeout)
        self._receiving = None
        content = self._frame.ljust(_HEADER.unpack_from(self._frame)[0], b"\0")
        if len(content) > _FRAME:
            work = with_peers(self._group.recv, [_as_tensor(content)[_FRAME:]], self._peer, _TAG)
            with_peers(work.wait, self._timeout)
        return unpack(content)


def _as_tensor(content: bytearray) -> torch.Tensor:
    return torch.frombuffer(content, dtype=torch.uint8)
