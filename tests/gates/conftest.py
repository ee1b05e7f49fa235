from collections import defaultdict

import numpy as np
import pytest
from timing.in_process import InProcess

from poolbench.timing import profile
from poolbench.timing.process import Samples


@pytest.fixture
def clock(cli, monkeypatch):
    """Simulated timings: a millisecond times `cost[pool]`, with `noise[pool]` between processes.

    The third table is each pool's peak memory.
    """
    random = np.random.default_rng(0)
    cost, noise = defaultdict(lambda: 1.0), defaultdict(lambda: 0.003)
    mebibytes = defaultdict(lambda: 1.0)

    class Simulated(InProcess):
        def check(self, case):
            pass

        def add(self, case):
            time = 1e6 * cost[case.pool.name] * random.lognormal(0, noise[case.pool.name])
            self.samples[case.id] = Samples([[round(time)] * 3])

        def time(self, case):
            pass

        def measure_memory(self, case):
            self.samples[case.id].peak_bytes = round(2**20 * mebibytes[case.pool.name])

    monkeypatch.setattr(profile, "TimingProcess", Simulated)
    return cost, noise, mebibytes
