"""Plug-ins that run out of memory on rank 1 only."""

import torch
import torch.distributed as dist


def _on_rank_1():
    return dist.is_initialized() and dist.get_rank() == 1


def too_much_for_rank_1(points):
    if _on_rank_1() and len(points) > 6:
        raise MemoryError
    return points.sum(dim=1).double()


class Cramped(torch.nn.Linear):
    """Raises what a GPU raises, in the backward pass, when other gradients are already in."""

    def __init__(self, input_dim, output_dim, states_on_rank_1):
        super().__init__(input_dim, output_dim)
        self.room = states_on_rank_1

    def forward(self, states):
        logits = super().forward(states)
        if logits.requires_grad and _on_rank_1() and len(states) > self.room:
            logits.register_hook(_run_out)
        return logits


def _run_out(gradient):
    raise torch.OutOfMemoryError("out of memory")
