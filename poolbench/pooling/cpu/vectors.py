"""Sixteen-lane vectors for Numba code.

Numba's auto-vectoriser does not handle arg-max and gather loops, so the kernels use vectors.
These lower to LLVM's portable vector types: one register with AVX-512, several with AVX2 or NEON.
Operators are IEEE, never fused or reordered. A number mixed with a vector fills every lane.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.datamodel import default_manager
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin, models, register_model

LANES = 16

Pointer = Any  # numba.types.CPointer: indexable, without bounds checks
Lanes = Any  # a value of the type Vector


class Vector(types.Type):
    def __init__(self, dtype: types.Type) -> None:
        self.dtype = dtype
        super().__init__(f"Vector({dtype})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(llvm_element(vector.dtype), LANES))


FLOATS, INTEGERS, MASK = Vector(types.float32), Vector(types.int32), Vector(types.boolean)


def constant(values: list[int], bits: int = 32) -> ir.Constant:
    return ir.Constant(ir.VectorType(ir.IntType(bits), len(values)), values)


def broadcast(builder: Any, scalar: ir.Value) -> ir.Value:
    blank = ir.Constant(ir.VectorType(scalar.type, LANES), ir.Undefined)
    first = builder.insert_element(blank, scalar, cgutils.int32_t(0))
    return builder.shuffle_vector(first, blank, constant([0] * LANES))


def call_llvm(builder: Any, name: str, result: ir.Type, *arguments: ir.Value) -> ir.Value:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def llvm_element(dtype: types.Type) -> ir.Type:
    return default_manager.lookup(dtype).get_value_type()


def llvm_name(dtype: types.Type) -> str:
    return f"v{LANES}{'f' if isinstance(dtype, types.Float) else 'i'}{dtype.bitwidth}"


def _as_vector(context: Any, builder: Any, value: Any, kind: Any, vector: Vector) -> ir.Value:
    if isinstance(kind, Vector):
        return value
    return broadcast(builder, context.cast(builder, value, kind, vector.dtype))


def _common(kinds: Any) -> Vector | None:
    """The one vector type among operands that are otherwise numbers."""
    vectors = {kind for kind in kinds if not isinstance(kind, (types.Number, types.Boolean))}
    only = vectors.pop() if len(vectors) == 1 else None
    return only if isinstance(only, Vector) else None


def _define(symbol: Any, on_floats: str, on_integers: str, compares: bool = False) -> None:
    @infer_global(symbol)
    class Template(AbstractTemplate):
        def generic(self, kinds: Any, keywords: Any) -> Any:
            vector = _common(kinds)
            return vector and (MASK if compares else vector)(*map(types.unliteral, kinds))

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> ir.Value:
        vector: Any = _common(signature.args)
        left, right = (
            _as_vector(context, builder, value, kind, vector)
            for value, kind in zip(values, signature.args, strict=True)
        )
        floats = isinstance(vector.dtype, types.Float)
        if not compares:
            return getattr(builder, on_floats if floats else on_integers)(left, right)
        if not floats:
            return builder.icmp_signed(on_integers, left, right)
        # As in Python, only != holds for a NaN.
        compare = builder.fcmp_unordered if symbol is operator.ne else builder.fcmp_ordered
        return compare(on_floats, left, right)

    for operands in ((Vector, Vector), (Vector, types.Number), (types.Number, Vector)):
        lower_builtin(symbol, *operands)(lower)


for _symbol, _on_floats, _on_integers in (
    (operator.add, "fadd", "add"),
    (operator.sub, "fsub", "sub"),
    (operator.mul, "fmul", "mul"),
    (operator.truediv, "fdiv", "sdiv"),
    (operator.and_, "and_", "and_"),
    (operator.or_, "or_", "or_"),
    (operator.rshift, "lshr", "lshr"),
):
    _define(_symbol, _on_floats, _on_integers)
for _symbol, _sign in (
    (operator.lt, "<"),
    (operator.gt, ">"),
    (operator.ge, ">="),
    (operator.eq, "=="),
    (operator.ne, "!="),
):
    _define(_symbol, _sign, _sign, compares=True)

Intrinsic = tuple[Any, Callable[..., Any]]


@intrinsic
def splat(_: Any, value: Any, dtype: Any) -> Intrinsic:
    """`value` in every lane, as `dtype`: a NumPy type, or a pointer to the type."""
    vector = Vector(dtype.dtype)
    return vector(value, dtype), lambda c, b, _, v: _as_vector(c, b, v[0], value, vector)


@intrinsic
def lane_numbers(_: Any) -> Intrinsic:
    return INTEGERS(), lambda *_: constant(list(range(LANES)))


@intrinsic
def where(_: Any, mask: Any, chosen: Any, otherwise: Any) -> Intrinsic:
    vector = _common((chosen, otherwise)) or INTEGERS

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> ir.Value:
        first = _as_vector(context, builder, values[1], chosen, vector)
        second = _as_vector(context, builder, values[2], otherwise, vector)
        return builder.select(values[0], first, second)

    return vector(MASK, chosen, otherwise), lower


@intrinsic
def lane_bits(_: Any, mask: Any) -> Intrinsic:
    """A mask as an integer, lane 0 lowest."""
    return types.uint16(MASK), lambda c, b, _, v: b.bitcast(v[0], ir.IntType(LANES))


def _over_lanes(combine: Callable[..., ir.Value]) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> ir.Value:
        vector = values[0]
        for bit in range(LANES.bit_length() - 1):
            partners = constant([lane ^ 1 << bit for lane in range(LANES)])
            vector = combine(builder, vector, builder.shuffle_vector(vector, vector, partners))
        return builder.extract_element(vector, cgutils.int32_t(0))

    return intrinsic(lambda _, vector: (vector.dtype(vector), lower))


def _lesser(builder: Any, one: ir.Value, other: ir.Value) -> ir.Value:
    less = builder.icmp_signed if isinstance(one.type.element, ir.IntType) else builder.fcmp_ordered
    return builder.select(less("<", other, one), other, one)


smallest = _over_lanes(_lesser)  # with a NaN among them, any lane
sum_lanes = _over_lanes(ir.IRBuilder.fadd)


@intrinsic
def sqrt(_: Any, vector: Any) -> Intrinsic:
    name = f"llvm.sqrt.{llvm_name(vector.dtype)}"
    return vector(vector), lambda c, b, _, v: call_llvm(b, name, v[0].type, v[0])


@intrinsic
def multiply_add(_: Any, first: Any, second: Any, addend: Any) -> Intrinsic:
    """In one rounding, where the CPU has an instruction for that."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> ir.Value:
        pairs = zip(values, signature.args, strict=True)
        vectors = [_as_vector(context, builder, value, kind, first) for value, kind in pairs]
        name = f"llvm.fmuladd.{llvm_name(first.dtype)}"
        return call_llvm(builder, name, vectors[0].type, *vectors)

    return first(first, second, addend), lower


def _same_bits_as(target: Vector) -> Any:
    @intrinsic
    def reinterpret(_: Any, vector: Any) -> Intrinsic:
        return target(vector), lambda c, b, _, v: b.bitcast(v[0], c.get_value_type(target))

    return reinterpret


as_integers, as_floats = _same_bits_as(INTEGERS), _same_bits_as(FLOATS)


@intrinsic
def scale(_: Any, integers: Any, factor: Any) -> Intrinsic:
    """Integers times a float64, rounded towards zero."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> ir.Value:
        factors = broadcast(builder, values[1])
        product = builder.fmul(builder.sitofp(values[0], factors.type), factors)
        return builder.fptosi(product, values[0].type)

    return INTEGERS(INTEGERS, types.float64), lower
