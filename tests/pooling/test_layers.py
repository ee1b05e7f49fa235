"""Both layers can stand wherever `nn.MaxPool2d` does."""

import copy
import io
import os
import pickle
import shutil
import subprocess
import sys
from functools import partial

import pytest
import torch
import torch.nn.functional as F
from pooling.cases import Case, assert_all_same, assert_same, forward_and_backward
from torch import nn
from torch.fx.experimental.proxy_tensor import make_fx

from poolbench import RegularizedPool2d, SeamPool2d, register, regularized_pool2d, seam_pool2d


@pytest.fixture(params=[RegularizedPool2d, SeamPool2d])
def layer(request):
    return request.param(3, 2)


def noise(*shape, dtype=torch.float32):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0), dtype=dtype)


def channels_last(x):
    return x.contiguous(memory_format=torch.channels_last)


INPUTS = {
    "contiguous": lambda: noise(2, 3, 9, 8),
    "channels_last": lambda: channels_last(noise(2, 3, 9, 8)),
    "one channel, channels_last": lambda: noise(2, 9, 8, 1).permute(0, 3, 1, 2),
    "one window": lambda: channels_last(noise(2, 3, 3, 3)),
    "sliced": lambda: noise(4, 6, 20, 20)[::2, 1:4, 1::2, 3:11],
    "sliced channels_last": lambda: channels_last(noise(4, 6, 20, 20))[::2, 1:4, 1::2, 3:11],
    "transposed": lambda: noise(2, 3, 8, 9).mT,
    "expanded batch": lambda: noise(1, 3, 9, 8).expand(2, -1, -1, -1),
    "expanded channels": lambda: noise(2, 1, 9, 8).expand(-1, 3, -1, -1),
    "unbatched": lambda: noise(3, 9, 8),
    "unbatched, permuted": lambda: noise(9, 8, 3).permute(2, 0, 1),
    "empty batch": lambda: noise(0, 3, 9, 8),
    "float16": lambda: noise(2, 3, 9, 8).half(),
    "bfloat16, channels_last": lambda: channels_last(noise(2, 3, 9, 8).bfloat16()),
}


@pytest.mark.parametrize("kind", INPUTS)
def test_returns_the_form_that_max_pooling_does(layer, kind):
    x = INPUTS[kind]()
    out, expected = layer(x), F.max_pool2d(x, 3, 2)
    assert (out.shape, out.dtype, out.stride()) == (expected.shape, x.dtype, expected.stride())
    reference = type(layer)(3, 2, backend="reference")
    assert_all_same(forward_and_backward(layer, x), forward_and_backward(reference, x.contiguous()))


def test_sizes_can_be_changed_as_max_poolings_can(layer):
    layer.stride, layer.padding, layer.ceil_mode = (1, 2), 1, True
    assert layer(noise(2, 3, 9, 8)).shape == (2, 3, 9, 5)


def test_a_sample_does_not_depend_on_its_batch(layer):
    x = noise(5, 3, 9, 8)
    assert_same(layer(x), torch.stack([layer(sample) for sample in x]))


def test_gradient_of_a_sum_counts_the_selections(layer):
    x = noise(2, 3, 9, 8).requires_grad_()
    out = layer(x)
    out.sum().backward()  # whose gradient arrives expanded
    assert x.grad.sum() == out.numel()
    torch.testing.assert_close((x.grad * x).sum(), out.sum())


def test_gradcheck_to_second_order(layer):
    x = noise(1, 2, 7, 7, dtype=torch.float64).requires_grad_()
    assert torch.autograd.gradcheck(layer, x, check_forward_ad=True)
    assert torch.autograd.gradgradcheck(layer, x)


@pytest.mark.filterwarnings("ignore:There is a performance drop")
def test_gradients_for_each_sample_through_torch_func(layer):
    x = noise(3, 2, 9, 8)
    each = torch.func.vmap(torch.func.grad(lambda sample: layer(sample).square().sum() / 2))(x)
    torch.testing.assert_close(each, forward_and_backward(layer, x)[1])


@pytest.mark.parametrize("interleaved", [False, True])
@pytest.mark.parametrize(
    "settings",
    [
        {"kernel": 3, "stride": 2},
        {"kernel": (3, 2), "stride": 2, "padding": 1, "ceil_mode": True},
        {"size": (4, 3)},
    ],
    ids=str,
)
def test_opcheck(settings, interleaved):
    case = Case((2, 3, 9, 8), **settings, channels_last=interleaved)
    results = torch.library.opcheck(*case.call(case.input("cpu").requires_grad_(), "auto"))
    assert set(results.values()) == {"SUCCESS"}


@pytest.mark.parametrize("layout", [torch.clone, channels_last])
def test_compiles_whole_and_not_again_for_each_batch(layer, layout):
    from torch._dynamo.testing import CompileCounterWithBackend

    torch.compiler.reset()
    counter = CompileCounterWithBackend("aot_eager")
    compiled = torch.compile(layer, fullgraph=True, backend=counter)
    for batch in 4, 3, 7, 2:
        x = layout(noise(batch, 3, 9, 8))
        assert_all_same(forward_and_backward(compiled, x), forward_and_backward(layer, x))
    assert counter.frame_count == 2  # static, then dynamic


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.skipif(not shutil.which("cl" if os.name == "nt" else "c++"), reason="needs a compiler")
def test_compiles_with_inductor():
    torch.compiler.reset()
    layers = nn.Sequential(RegularizedPool2d(3, 2), SeamPool2d(2))
    compiled = torch.compile(layers, fullgraph=True, dynamic=True)
    for batch in 4, 2:
        x = channels_last(noise(batch, 3, 13, 11))
        assert_all_same(forward_and_backward(compiled, x), forward_and_backward(layers, x))


@pytest.mark.parametrize("strict", [False, True])
def test_exports_with_a_free_batch_size(layer, strict):
    batch = {0: torch.export.Dim("batch")}
    example = (noise(2, 3, 9, 8),)
    program = torch.export.export(layer, example, dynamic_shapes=[batch], strict=strict)
    stored = io.BytesIO()
    torch.export.save(program, stored)
    stored.seek(0)
    x = noise(5, 3, 9, 8)
    loaded = torch.export.load(stored).module()
    assert_all_same(forward_and_backward(loaded, x), forward_and_backward(layer, x))


def test_autocast_keeps_the_dtype_that_comes_in(layer):
    x = noise(2, 3, 9, 8)
    expected = [layer(x), layer(x.bfloat16())]
    with torch.autocast("cpu", torch.bfloat16):
        assert_all_same([layer(x), layer(x.bfloat16())], expected)


def test_inference_mode(layer):
    expected = layer(noise(2, 3, 9, 8))
    with torch.inference_mode():
        assert_same(layer(noise(2, 3, 9, 8)), expected)


def test_deterministic_mode(layer):
    x = noise(2, 3, 9, 8)
    expected = forward_and_backward(layer, x)
    torch.use_deterministic_algorithms(True)
    try:
        assert_all_same(forward_and_backward(layer, x), expected)
    finally:
        torch.use_deterministic_algorithms(False)


def test_pickles_and_copies(layer):
    x = noise(2, 3, 9, 8)
    expected = layer(x)
    for twin in pickle.loads(pickle.dumps(layer)), copy.deepcopy(layer):
        assert_same(twin(x), expected)


def test_keeps_less_for_backward_than_the_indices_of_max_pooling(layer):
    x, saved = noise(2, 3, 9, 8).requires_grad_(), []
    with torch.autograd.graph.saved_tensors_hooks(lambda t: saved.append(t.nbytes), lambda _: None):
        layer(x)
    assert 0 < sum(saved) <= F.max_pool2d(x, 3, 2, return_indices=True)[1].nbytes / 2


def test_output_may_be_changed_in_place(layer):
    x = noise(2, 3, 9, 8)
    changed = forward_and_backward(lambda x: layer(x).relu_(), x)
    assert_all_same(changed, forward_and_backward(lambda x: layer(x).relu(), x))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: regularized_pool2d(x, 3, window=2), "window must be odd"),
        (lambda x: regularized_pool2d(x, 3, window=-1), "window must be a positive"),
        (lambda x: regularized_pool2d(x, 0), "kernel_size must be a positive"),
        (lambda x: regularized_pool2d(x, 2.0), "kernel_size must be a positive"),
        (lambda x: regularized_pool2d(x, (2, 3, 4)), r"an integer or \(height, width\)"),
        (lambda x: regularized_pool2d(x, 3, padding=2), "padding 2 must be at most half"),
        (lambda x: regularized_pool2d(x, 3, padding=-1), "padding must be a non-negative"),
        (lambda x: regularized_pool2d(x, 3, ceil_mode="no"), "ceil_mode must be True or False"),
        (lambda x: regularized_pool2d(x, 2, dilation=(1, 2)), "dilation must be 1"),
        (lambda x: SeamPool2d(2, dilation=2), "dilation must be 1"),
        (lambda x: SeamPool2d(2, 1, padding=1)(x), "would enlarge the 4x6 map to 5x7"),
        (lambda x: regularized_pool2d(x, 2, 0), "stride must be a positive"),
        (lambda x: regularized_pool2d(x, 5), "kernel_size 5 is larger than the 4x6 map"),
        (lambda x: regularized_pool2d(x.long(), 2), "not torch.int64"),
        (lambda x: regularized_pool2d(x[0, 0], 2), r"not \(4, 6\)"),
        (lambda x: regularized_pool2d(x[:, :0], 2), "empty only along the batch"),
        (lambda x: regularized_pool2d(x, 2, backend="cuda"), "backend must be"),
        (lambda x: seam_pool2d(x, 2, backend="triton"), "needs a CUDA tensor"),
        (lambda x: seam_pool2d(x, (5, 2)), "output_size 5x2 is larger"),
        (lambda x: seam_pool2d(x, (0, 2)), "output_size must be a positive"),
        (lambda x: SeamPool2d(5)(x), "kernel_size 5 is larger"),
        (lambda x: register("max")(nn.Identity), "already registered"),
        (lambda x: register("a,b"), "without commas"),
    ],
)
def test_impossible_arguments_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call(noise(1, 2, 4, 6))


@pytest.mark.parametrize(
    "call", [RegularizedPool2d, SeamPool2d, partial(regularized_pool2d, torch.ones(1, 4, 4))]
)
def test_max_poolings_third_argument_is_not_taken_for_something_else(call):
    with pytest.raises(TypeError, match="positional"):
        call(3, 2, 1)


def test_the_layers_import_nothing_else_of_poolbench():
    script = "import sys; from poolbench import SeamPool2d; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert {name.split(".")[1] for name in modules if name.startswith("poolbench.")} == {"pooling"}
    assert not {"numba", "pydantic", "matplotlib"} & set(modules)


@pytest.mark.parametrize("kind", [RegularizedPool2d, SeamPool2d])
def test_only_plain_calls_go_past_the_dispatcher(kind):
    layer, (x, other) = kind(2), torch.randn(2, 1, 2, 4, 4, generator=torch.Generator())
    x.requires_grad_()
    assert layer(x.to("meta")).shape == (1, 2, 2, 2)
    assert torch.equal(layer(torch.complex(other, other).conj().imag), layer(-other))

    def both_passes(x):
        return torch.autograd.grad(layer(x).sum(), x)

    seen = make_fx(both_passes)(x).code
    assert seen.count("torch.ops.poolbench.") == 2

    upstream = torch.eye(8).view(8, 1, 2, 2, 2)
    [batched] = torch.autograd.grad(layer(x), x, upstream, is_grads_batched=True)
    assert torch.equal(batched.sum(0), both_passes(x)[0])
