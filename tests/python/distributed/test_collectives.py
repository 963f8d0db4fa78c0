"""Collectives, data-parallel training and sharding, in real processes."""

import pytest
from jobs import launch


def passes(ranks, program):
    output = launch(ranks, program).stdout
    return all(f"rank {rank} passed" in output for rank in range(ranks))


@pytest.mark.parametrize("ranks", [2, 3])
def test_each_collective(ranks):
    assert passes(ranks, "collectives.py")


@pytest.mark.parametrize("ranks", [2, 3, 4])
def test_ranks_train_a_gpt_to_the_weights_of_one_process(ranks):
    assert passes(ranks, "training.py")


def test_data_parallel():
    assert passes(3, "data_parallel.py")


def test_sharding():
    assert passes(3, "sharding.py")
