"""Every pool can be copied, traced, compiled and exported."""

import copy
import pickle

import pytest
import torch
from pooling.cases import assert_same, forward_and_backward
from torch import nn

from poolbench.pooling import (
    RegularizedPool2d,
    SeamPool2d,
    create_pool,
    regularized_pool2d,
    seam_pool2d,
    swap,
)
from poolbench.pooling.registry import POOLS
from poolbench.pooling.regularized import cpu

NOT_IN_ONNX = ["seam", "seam-max", "fractional"]
pytestmark = pytest.mark.filterwarnings(
    "ignore::torch.jit.TracerWarning", "ignore::FutureWarning", "ignore::DeprecationWarning"
)


@pytest.fixture(autouse=True)
def one_compilation(monkeypatch):
    monkeypatch.setattr(cpu, "UNROLLED", 0)


def maps(*shape):
    return torch.randn(shape or (2, 3, 9, 8), generator=torch.Generator().manual_seed(0)).relu()


def padded(name):
    return create_pool(name, 3, 3, 2, padding=1, ceil_mode=True)


def seeded(pool, x):
    torch.manual_seed(0)
    return forward_and_backward(pool, x)


class Each(nn.ModuleList):
    """Many pools in one graph, which is much quicker to compile than a graph for each."""

    def forward(self, x):
        return torch.cat([pool(x).flatten(1) for pool in self], 1)


@pytest.mark.parametrize("name", POOLS)
def test_copies_pickles_and_fx_graphs_give_the_same(name):
    for pool in padded(name), create_pool(name, 3, 3, 2):
        inside = torch.fx.symbolic_trace(nn.Sequential(pool))
        twins = [inside, torch.fx.symbolic_trace(pool), copy.deepcopy(pool)]
        twins += [pickle.loads(pickle.dumps(module)) for module in (pool, *twins[:2])]
        for twin in twins:
            torch.testing.assert_close(seeded(twin, maps()), seeded(pool, maps()), rtol=0, atol=0)


def test_an_fx_graph_follows_the_training_mode():
    traced = torch.fx.symbolic_trace(nn.Sequential(padded("s3"))).eval()
    assert_same(traced(maps()), padded("s3").eval()(maps()))


def test_the_functions_and_subclasses_pass_through_fx():
    class Doubled(SeamPool2d):
        def forward(self, x):
            return 2 * super().forward(x)

    def both(x):
        return seam_pool2d(regularized_pool2d(x, 3, 2, padding=1), (3, 2))

    for pool in both, Doubled(2):
        assert_same(torch.fx.symbolic_trace(pool)(maps()), pool(maps()))


@pytest.mark.parametrize("training", [False, True])
def test_compiles_whole(training):
    names = ["stochastic", "s3"] if training else POOLS  # the others do not depend on the mode
    pools = Each(map(padded, names)).train(training)
    torch.compiler.reset()
    compiled = torch.compile(pools, fullgraph=True, backend="aot_eager")
    x = maps().double() if training else maps()  # in float32, eager draws come from NumPy
    torch.testing.assert_close(seeded(compiled, x), seeded(pools, x))


def test_exports_with_a_free_batch_size():
    pools = Each(map(padded, POOLS)).eval()
    batch = {0: torch.export.Dim("batch")}
    program = torch.export.export(pools, (maps(),), dynamic_shapes=[batch]).module()
    x = maps(5, 3, 9, 8)
    torch.testing.assert_close(seeded(program, x), seeded(pools, x))


@pytest.mark.skipif(not hasattr(torch.jit, "trace"), reason="PyTorch 2.16 has no torch.jit.trace")
@pytest.mark.parametrize("name", POOLS)
def test_a_jit_trace_is_right_on_another_size_or_fails(name):
    for pool in padded(name).eval(), create_pool(name, 3, 3).eval():
        traced = torch.jit.trace(pool, maps(2, 3, 9, 9), check_trace=False)
        x = maps(3, 3, 14, 12)
        if name in ("seam-max", "fractional"):
            with pytest.raises(RuntimeError):
                traced(x)
            x = maps(3, 3, 9, 9)
        torch.testing.assert_close(seeded(traced, x), seeded(pool, x))


def test_what_an_earlier_version_saved_still_runs():
    x = maps()
    out, _ = torch.ops.poolbench.regularized_pool2d.default(x, False, 3, 2, 3, "auto")
    layer = RegularizedPool2d(3, 2)
    del layer.padding, layer.ceil_mode, layer.windows  # which its pickles lack
    assert_same(out, pickle.loads(pickle.dumps(layer))(x))


def check_in_onnxruntime(model, example, x, **options):
    pytest.importorskip("onnxscript")
    onnxruntime = pytest.importorskip("onnxruntime")
    program = torch.onnx.export(model.eval(), (example,), optimize=False, verbose=False, **options)
    session = onnxruntime.InferenceSession(program.model_proto.SerializeToString())
    [out] = session.run(None, {session.get_inputs()[0].name: x.numpy()})
    torch.testing.assert_close(torch.from_numpy(out), model(x), atol=1e-4, rtol=1e-4)


def test_onnx_gives_the_same_outputs():
    pools = Each(padded(name) for name in POOLS if name not in NOT_IN_ONNX)
    pools.append(RegularizedPool2d((2, 4), (2, 1), window=5))
    torch.manual_seed(0)
    for parameter in pools.parameters():
        parameter.data.normal_(0.1, 0.3)
    check_in_onnxruntime(pools, maps().flip(2), maps())


def test_a_swapped_network_runs_in_onnx_at_any_batch_size():
    torch.manual_seed(0)
    model = nn.Sequential(nn.Conv2d(3, 3, 1), nn.ReLU(), nn.Conv2d(3, 3, 3, 2, 1))
    model, free = swap(model, "regularized", maps(), "strides"), [{0: torch.export.Dim("batch")}]
    check_in_onnxruntime(model, maps(), maps(5, 3, 9, 8), dynamic_shapes=free)


@pytest.mark.parametrize("name", NOT_IN_ONNX)
def test_onnx_export_fails_naming_the_pool(name):
    pytest.importorskip("onnxscript")
    with pytest.raises(torch.onnx.OnnxExporterError) as error:
        torch.onnx.export(padded(name).eval(), (maps(),), verbose=False)
    assert f"the_pool_{name.replace('-', '_')}_cannot_be_exported_to_onnx" in str(error.value)


@pytest.mark.filterwarnings("ignore:There is a performance drop")
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last], ids=str)
@pytest.mark.parametrize("name", POOLS)
def test_gradients_for_each_sample_by_vmap(name, layout):
    pool, x = padded(name).double(), maps(6, 3, 9, 8).double().contiguous(memory_format=layout)
    gradient = torch.func.grad(lambda pair: pool(pair).square().sum())
    pairs, expected = x.unflatten(0, (3, 2)), []
    for pair in map(torch.clone, pairs):
        torch.manual_seed(0)
        expected += torch.autograd.grad(pool(pair.requires_grad_()).square().sum(), pair)
    torch.manual_seed(0)
    torch.testing.assert_close(
        torch.vmap(gradient, randomness="same")(pairs), torch.stack(expected)
    )
    assert torch.vmap(gradient, randomness="different")(pairs).isfinite().all()
