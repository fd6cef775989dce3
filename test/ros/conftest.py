"""The node always runs in a process of its own, and the tests are its camera and its arm."""

from contextlib import ExitStack

import pytest

from picking_perception.simulation import SimulatedCamera, facing_row, grow_orchard


@pytest.fixture(scope="session")
def orchard():
    return grow_orchard(seed=1, length=2.0)


@pytest.fixture(scope="session")
def shots(orchard):
    """Two frames from one place, which differ by the sensor's noise."""
    camera = SimulatedCamera(seed=1)
    return [camera.view(orchard, facing_row(x=1.0), 0).frame for _ in range(2)]


@pytest.fixture(scope="module")
def module_bench(shots, tmp_path_factory):
    """Opens benches that last for the module."""
    with ExitStack() as stack:
        yield _opener(stack, shots, tmp_path_factory)


@pytest.fixture
def open_bench(shots, tmp_path_factory):
    with ExitStack() as stack:
        yield _opener(stack, shots, tmp_path_factory)


def _opener(stack, shots, tmp_path_factory):
    def open_one(*assignments, **options):
        from .bench import Bench

        bench = stack.enter_context(Bench(shots, tmp_path_factory.mktemp("node")))
        bench.launch(*assignments, **options)
        return bench

    return open_one
