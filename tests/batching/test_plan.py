from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from launcher.batching.plan import BatchPlan, micro_batches
from launcher.batching.steps import parse_steps, steps_as_text
from launcher.distributed.topology import Topology


@st.composite
def schedules(draw):
    trainers = draw(st.integers(1, 7))
    sizes = st.integers(trainers, 60)
    stages = {0: draw(sizes), **draw(st.dictionaries(st.integers(1, 400), sizes, max_size=5))}
    return stages, trainers, draw(st.sampled_from(["spread", "drop"])), draw(st.integers(1, 500))


@given(schedules())
def test_the_plan_equals_dealing_out_trajectories_one_by_one(schedule):
    stages, trainers, remainder, budget = schedule
    plan = BatchPlan(parse_steps(steps_as_text(stages)), trainers, remainder)
    consumed, iterations, largest = 0, Counter(), 0
    while consumed < budget:
        start = max(threshold for threshold in stages if threshold <= consumed)
        hands = Counter(card % trainers for card in range(stages[start]))
        smallest = min(hands.values())
        expected = [smallest if remainder == "drop" else hands[rank] for rank in range(trainers)]

        shares = [plan.share(consumed, rank) for rank in range(trainers)]
        assert [len(share.indices) for share in shares] == expected
        assert {(s.batch_size, s.per_node_batch_size) for s in shares} == {
            (sum(expected), smallest)
        }
        sampled = [index for share in shares for index in share.indices]
        assert sampled == list(range(consumed, consumed + sum(expected)))
        consumed += sum(expected)
        iterations[start] += 1
        largest = max(largest, *expected)

    outline = plan.outline(budget)
    assert [stage.iterations for stage in outline] == [
        iterations[start] for start in sorted(stages)
    ]
    assert plan.totals(budget) == (iterations.total(), consumed)
    assert plan.largest_share(budget) == largest


@given(st.integers(1, 12), st.data())
def test_agents_divide_the_trainers_and_the_batch(trainers, data):
    agents, buffers = data.draw(st.integers(1, trainers)), data.draw(st.integers(1, trainers))
    topology = Topology(trainers + buffers, trainers, agents)
    groups = [topology.trainers_of(agent) for agent in range(agents)]
    assert [rank for group in groups for rank in group] == list(range(trainers))
    assert max(map(len, groups)) - min(map(len, groups)) <= 1

    plan = BatchPlan(parse_steps("0:29"), trainers)
    for group in groups:
        own = [index for rank in group for index in plan.share(58, rank).indices]
        assert list(plan.share(58, group[0], group).agent_indices) == own

    loads = Counter(map(topology.buffer_of, range(trainers)))
    assert set(loads) == set(range(trainers, trainers + buffers))
    assert max(loads.values()) - min(loads.values()) <= 1
    assert all(topology.buffer_of(c) == rank for rank in loads for c in topology.clients_of(rank))


def test_the_last_micro_batch_is_ragged():
    assert [len(range(13)[piece]) for piece in micro_batches(13, 5)] == [5, 5, 3]
    assert micro_batches(13, None) == micro_batches(13, 50) == [slice(0, 13)]
