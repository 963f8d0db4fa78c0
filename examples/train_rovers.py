"""Teaches rovers to steer between rocks, by policy gradients. The simulator is plain Python.

On CPython the simulator takes nearly all the time, so the same file runs several times faster on PyPy.
"""

from __future__ import annotations

import argparse
import math
import platform
import random
import time

import rushlight as torch
import rushlight.nn.functional as F
from rushlight import Tensor, nn

ROVERS, STEPS_PER_UPDATE, DISCOUNT = 32, 16, 0.9
FIELD, ROCKS, SIGHT, SPEED = 20.0, 24, 4.0, 0.3
RAYS = (-1.2, -0.7, -0.3, 0.0, 0.3, 0.7, 1.2)  # In radians from the heading,
TURNS = (-0.3, 0.0, 0.3)  # as are the actions.


class Rock:
    def __init__(self, rng: random.Random) -> None:
        self.x, self.y, self.radius = rng.uniform(0, FIELD), rng.uniform(0, FIELD), rng.uniform(0.6, 1.2)


class Rover:
    """It cannot stop. Its field wraps around at the edges, and a crash moves it to a new place."""

    def __init__(self, rng: random.Random) -> None:
        self.rng, self.rocks = rng, [Rock(rng) for _ in range(ROCKS)]
        self.land()

    def land(self) -> None:
        while True:
            self.x, self.y = self.rng.uniform(0, FIELD), self.rng.uniform(0, FIELD)
            self.heading = self.rng.uniform(0, math.tau)
            if not self.is_near_a_rock(1.0):
                return

    def offset_of(self, rock: Rock) -> tuple[float, float]:
        dx, dy = rock.x - self.x, rock.y - self.y
        return dx - FIELD * math.floor(dx / FIELD + 0.5), dy - FIELD * math.floor(dy / FIELD + 0.5)

    def is_near_a_rock(self, margin: float) -> bool:
        for rock in self.rocks:
            dx, dy = self.offset_of(rock)
            if math.sqrt(dx * dx + dy * dy) < rock.radius + margin:
                return True
        return False

    def look(self) -> list[float]:
        """For each ray, how near the first rock is: from 0, out of sight, to 1."""
        offsets = [(self.offset_of(rock), rock.radius) for rock in self.rocks]
        nearness = []
        for ray in RAYS:
            cos, sin, nearest = math.cos(self.heading + ray), math.sin(self.heading + ray), SIGHT
            for (dx, dy), radius in offsets:
                ahead, aside = dx * cos + dy * sin, dy * cos - dx * sin
                if ahead > 0 and abs(aside) < radius:
                    nearest = min(nearest, ahead - math.sqrt(radius * radius - aside * aside))
            nearness.append(1 - nearest / SIGHT)
        return nearness

    def drive(self, action: int) -> bool:
        """Gives whether it crashed."""
        self.heading += TURNS[action]
        self.x += SPEED * math.cos(self.heading)
        self.y += SPEED * math.sin(self.heading)
        has_crashed = self.is_near_a_rock(0.0)
        if has_crashed:
            self.land()
        return has_crashed


class Agent:
    """One network scores each action, and estimates the return."""

    def __init__(self) -> None:
        self.network = nn.Sequential(nn.Linear(len(RAYS), 64), nn.Tanh(), nn.Linear(64, len(TURNS) + 1))
        self.optimizer = torch.optim.Adam(self.network.parameters(), 0.01)

    @torch.no_grad()
    def act(self, views: Tensor) -> Tensor:
        scores = self.network(views)[:, :-1]
        return (scores - (-torch.rand_like(scores).log()).log()).argmax(1)  # A draw from their softmax.

    def learn(self, views: Tensor, actions: Tensor, crashes: Tensor) -> None:
        """The first dimension is time, and `views` has one step more."""
        outputs = self.network(views)
        values, returns = outputs[..., -1], []
        future = values[-1].detach()
        for step in reversed(range(STEPS_PER_UPDATE)):
            future = torch.where(crashes[step], -1.0, DISCOUNT * future)
            returns.insert(0, future)
        advantages = torch.stack(returns) - values[:-1]
        surprise = F.cross_entropy(outputs[:-1, :, :-1].flatten(0, 1), actions.flatten(), reduction="none")
        self.optimizer.zero_grad()
        ((surprise * advantages.detach().flatten()).mean() + advantages.square().mean()).backward()
        self.optimizer.step()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--updates", type=int, default=200, help="(default: 200)")
    args = parser.parse_args()

    began = time.perf_counter()
    torch.manual_seed(0)
    rovers, agent = [Rover(random.Random(seed)) for seed in range(ROVERS)], Agent()
    act, learn = torch.jit(agent.act), torch.jit(agent.learn)
    view, crash_count = torch.tensor([rover.look() for rover in rovers]), 0
    for update in range(1, args.updates + 1):
        views, actions, crashes = [view], [], []
        for _ in range(STEPS_PER_UPDATE):
            actions.append(act(view))
            crashes.append([rover.drive(action) for rover, action in zip(rovers, actions[-1].tolist())])
            view = torch.tensor([rover.look() for rover in rovers])
            views.append(view)
        learn(torch.stack(views), torch.stack(actions), torch.tensor(crashes))
        crash_count += sum(map(sum, crashes))
        if update % 25 == 0:
            rate = 1000 * crash_count / (25 * STEPS_PER_UPDATE * ROVERS)
            print(f"update {update}: {rate:.1f} crashes in 1000 steps", flush=True)
            crash_count = 0
    print(f"{platform.python_implementation()} took {time.perf_counter() - began:.2f} s")


if __name__ == "__main__":
    main()
