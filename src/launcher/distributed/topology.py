"""The roles of the ranks. Trainers come first, so that rank 0 always trains."""

from dataclasses import dataclass
from itertools import groupby


@dataclass(frozen=True)
class Topology:
    world_size: int = 1
    num_training_ranks: int = 1
    num_agents: int = 1

    @property
    def buffer_ranks(self) -> range:
        return range(self.num_training_ranks, self.world_size)

    def trainers_of(self, agent: int) -> range:
        """Return the ranks that share one model."""
        size, extra = divmod(self.num_training_ranks, self.num_agents)
        start = agent * size + min(agent, extra)
        return range(start, start + size + (agent < extra))

    def agent_of(self, trainer: int) -> int:
        return next(a for a in range(self.num_agents) if trainer in self.trainers_of(a))

    def buffer_of(self, trainer: int) -> int:
        return self.buffer_ranks[trainer % len(self.buffer_ranks)]

    def clients_of(self, buffer_rank: int) -> range:
        first = self.buffer_ranks.index(buffer_rank)
        return range(first, self.num_training_ranks, len(self.buffer_ranks))

    def role(self, rank: int) -> str:
        if rank in self.buffer_ranks:
            return "replay buffer"
        agent = f", agent {self.agent_of(rank)}" if self.num_agents > 1 else ""
        buffer = f", buffer on rank {self.buffer_of(rank)}" if self.buffer_ranks else ""
        return f"trainer{agent}{buffer}"

    def describe_roles(self) -> list[str]:
        """Return a line for each run of ranks with the same role."""
        lines = []
        for role, members in groupby(range(self.world_size), key=self.role):
            first, *rest = members
            lines.append(f"ranks {first}-{rest[-1]}: {role}" if rest else f"rank {first}: {role}")
        return lines
