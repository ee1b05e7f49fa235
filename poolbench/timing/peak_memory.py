"""The most memory that a call's tensors hold at once, beyond its inputs."""

from itertools import accumulate

import torch

from .clocks import Call


def peak_bytes(call: Call, device: torch.device) -> int | None:
    """Only what goes through PyTorch's allocator counts, since that is the same in every run."""
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats(device)
        # The bytes allocated would depend on which cached blocks earlier calls have left.
        before = torch.cuda.memory_stats(device)["requested_bytes.all.current"]
        call()
        return int(torch.cuda.memory_stats(device)["requested_bytes.all.peak"] - before)
    if device.type != "cpu":
        return None
    with torch.autograd.profiler.profile(profile_memory=True) as profiler:
        call()
    events = sorted(profiler.kineto_results.events(), key=lambda event: event.start_ns())
    return int(max(accumulate((event.nbytes() for event in events), initial=0)))
