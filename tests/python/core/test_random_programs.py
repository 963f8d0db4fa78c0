import pytest
from random_programs import difference, run_program

import rushlight as torch


@pytest.mark.parametrize("gradients", [False, True])
@pytest.mark.parametrize("first_seed", range(0, 400, 100))
def test_compiled_equals_eager(first_seed, gradients):
    for seed in range(first_seed, first_seed + 100):
        # Later scales meet the plans that earlier ones built.
        for scale in range(3):
            eager = run_program(torch, seed, scale, gradients=gradients)
            compiled = run_program(torch, seed, scale, torch.compile, gradients)
            assert difference(compiled, eager) is None, f"seed {seed}, scale {scale}"
