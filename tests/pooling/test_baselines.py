import pytest
import torch

from poolbench import regularized_pool2d
from poolbench.pooling.baselines import Strided


@pytest.mark.parametrize(("kernel", "stride"), [(1, 1), (2, 2), (3, 2), (4, 1), (5, 5), (3, 20)])
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_strided_takes_what_regularized_pooling_takes_without_votes(kernel, stride, layout):
    flat = torch.ones(2, 3, 13, 11).contiguous(memory_format=layout).requires_grad_()
    ours, theirs = (
        Strided(kernel, stride)(flat),
        regularized_pool2d(flat, kernel, stride, backend="reference"),
    )
    assert ours.stride() == theirs.stride()
    assert torch.equal(*(torch.autograd.grad(out.sum(), flat)[0] for out in (ours, theirs)))
