import pytest

from corpusflow.cluster.actor_pool import ActorPoolConfig, plan_actor_pool
from corpusflow.cluster.resources import UNBOUNDED, Capacity
from corpusflow.spec.annotate import Resources

NODE = Capacity(cpus=48, gpus=4)
AUTOSCALING = Capacity(cpus=UNBOUNDED, gpus=UNBOUNDED)


@pytest.mark.parametrize(
    ("requested", "current", "limits", "expected"),
    [
        # expected: initial_size, max_size, gpu_fraction, cpu_actor_count
        ({}, NODE, Capacity(48, 0), (48, None, 0, 0)),
        ({"workers": 1000}, NODE, Capacity(48, 0), (48, 48, 0, 0)),
        ({}, NODE, NODE, (32, None, 0.125, 0)),
        ({}, Capacity(2, 8), Capacity(2, 8), (2, None, 1, 0)),
        ({"gpus": 1}, NODE, Capacity(48, 1), (8, 8, 0.125, 0)),
        ({"workers": 12}, NODE, NODE, (12, 12, 0.3333, 0)),
        ({"workers": 1000}, NODE, NODE, (48, 48, 0.0833, 0)),
        ({"cpu_workers": 16}, NODE, NODE, (48, None, 0.125, 16)),
        ({}, NODE, AUTOSCALING, (32, None, 0.125, 0)),
        ({}, Capacity(4, 1), AUTOSCALING, (4, None, 0.25, 0)),
        ({"gpus": 8}, NODE, Capacity(UNBOUNDED, 8), (32, 64, 0.125, 0)),
        ({"workers": 100}, NODE, AUTOSCALING, (32, 100, 0.125, 0)),
        ({"workers": 100}, NODE, Capacity(UNBOUNDED, 0), (48, 100, 0, 0)),
    ],
)
def test_actor_pool_fills_the_resource_limits(requested, current, limits, expected):
    pool = plan_actor_pool(Resources(**requested), current=current, limits=limits)
    assert (pool.initial_size, pool.max_size, pool.gpu_fraction, pool.cpu_actor_count) == expected


def test_only_the_requested_cpu_actors_have_no_gpu():
    pool = ActorPoolConfig(initial_size=4, max_size=None, gpu_fraction=0.5, cpu_actor_count=2)
    assert [pool.get_actor_gpu_fraction(index) for index in range(5)] == [0.5, 0, 0, 0.5, 0.5]
