"""Writing and loading the two formats: ONNX, and torch.export's `.pt2`."""

import io
import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, fx, nn

from ..errors import InputError
from ..pooling.regularized.reference import select
from ..pooling.selection.operator import as_windows
from ..pooling.selection.reference import gather

METADATA = "poolbench"  # the key in an ONNX file's metadata, and the extra file of a .pt2
_FREE_BATCH = ({0: torch.export.Dim("batch")},)


@dataclass(frozen=True)
class Exported:
    content: bytes
    forward: Callable[[Tensor], Tensor]  # loaded again from `content`
    imports: list[str]  # the modules whose operators it calls


def check_format(path: Path) -> None:
    if path.suffix not in (".onnx", ".pt2") or path.is_dir():
        raise InputError(f"--out: {path} is not a .onnx or .pt2 file. Give one, as in model.onnx.")
    missing = [name for name in ("onnx", "onnxscript", "onnxruntime") if not find_spec(name)]
    if path.suffix == ".onnx" and missing:
        raise InputError(
            f"--out: ONNX needs {', '.join(missing)}. Run: pip install 'poolbench[onnx]'. "
            "A .pt2 file needs no other package."
        )


def export_module(
    module: nn.Module, image_shape: tuple[int, ...], suffix: str, metadata: dict[str, Any]
) -> Exported:
    write, other = (_as_onnx, ".pt2") if suffix == ".onnx" else (_as_pt2, ".onnx")
    # Two images, since a batch of one would become a constant.
    example = torch.zeros(2, *image_shape)
    try:
        return write(_AnyLayout(module).eval(), example, metadata)
    except (MemoryError, OSError):
        raise
    except Exception as error:  # a tracer can fail in any way
        if found := re.search(r"the_pool_(\w+?)_cannot_be_exported", str(error)):
            pool = found[1].replace("_", "-")
            raise InputError(f"ONNX cannot hold the pool {pool}. Write a .pt2 file.") from None
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise InputError(
            f"PyTorch cannot export this network as {suffix}: {cause}\nChange that code, or try "
            f"{other}. From Python, run.model() needs no export."
        ) from error


class _AnyLayout(nn.Module):
    """A traced graph holds views that suit only its example's memory format."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network.to(memory_format=torch.contiguous_format)

    def forward(self, images: Tensor) -> Tensor:
        return self.network(images.clone(memory_format=torch.contiguous_format))


def _as_onnx(module: nn.Module, example: Tensor, metadata: dict[str, Any]) -> Exported:
    import onnxruntime

    program = torch.onnx.export(
        module, (example,), output_names=["scores"], dynamic_shapes=_FREE_BATCH, verbose=False
    )
    assert program
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # tracebacks, with the paths of this machine
    program.model.metadata_props[METADATA] = json.dumps(metadata | {"imports": []})
    content, options = program.model_proto.SerializeToString(), onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    session = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
    return Exported(
        content, lambda x: torch.from_numpy(session.run(None, {"images": x.numpy()})[0]), []
    )


def _as_pt2(module: nn.Module, example: Tensor, metadata: dict[str, Any]) -> Exported:
    program = torch.export.export(
        module.requires_grad_(False), (example,), None, dynamic_shapes=_FREE_BATCH
    )
    regularized = torch.ops.poolbench.regularized_pool2d.default
    if any(node.target is regularized for node in _nodes(program)):
        program = program.run_decompositions({regularized: _regularized_in_pytorch})
    libraries = set()
    for node in _nodes(program):
        node.meta.pop("stack_trace", None)
        libraries.add(getattr(node.target, "namespace", "aten"))
    imports = sorted(
        "poolbench.pooling" if name == "poolbench" else name
        for name in libraries - {"aten", "prims", "higher_order"}
    )
    file, extra = io.BytesIO(), {METADATA: json.dumps(metadata | {"imports": imports})}
    torch.export.save(program, file, extra_files=extra)
    content = file.getvalue()
    return Exported(content, torch.export.load(io.BytesIO(content)).module(), imports)


def _nodes(program: torch.export.ExportedProgram) -> list[fx.Node]:
    graphs = (m.graph for m in program.graph_module.modules() if isinstance(m, fx.GraphModule))
    return [node for graph in graphs for node in graph.nodes]


def _regularized_in_pytorch(
    x: Tensor,
    channels_last: bool,
    kernel: list[int],
    stride: list[int],
    window: int,
    backend: str,
    padding: tuple[int, int] = (0, 0),
    ceil_mode: bool = False,
) -> tuple[Tensor, Tensor]:
    """In place of our operator, so that the file loads without poolbench."""
    index = select(x, as_windows(kernel, stride, padding, ceil_mode), window)
    return gather(x, index), index.int()
