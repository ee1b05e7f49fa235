import pytest
import torch

from poolbench.timing import bursts, clocks


@pytest.mark.parametrize(("mebibytes", "evicted"), [(1, False), (24, True), (88, False)])
def test_an_input_that_only_a_shared_cache_holds_is_evicted_before_each_timed_call(
    monkeypatch, mebibytes, evicted
):
    events = []
    monkeypatch.setattr(bursts, "LONG_CALL_SECONDS", 1000)
    monkeypatch.setattr(clocks, "_larger_than_l3", lambda: events.append("evict") or torch.ones(1))
    times = bursts.time_burst(
        lambda: events.append("call"), torch.device("cpu"), None, mebibytes * 2**20
    )
    assert events == ["call", *(["evict"] * evicted + ["call"]) * len(times)]
