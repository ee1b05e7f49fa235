"""Moving vectors to and from memory. Offsets count elements, and nothing checks bounds."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from .launch import inlined
from .vectors import (
    FLOATS,
    INTEGERS,
    LANES,
    Intrinsic,
    Pointer,
    Vector,
    broadcast,
    call_llvm,
    constant,
    llvm_element,
    llvm_name,
)

_UNALIGNED = cgutils.int32_t(1)
_HALF_A_WORD = constant([16] * LANES)


def _address(builder: Any, kind: Any, pointer: ir.Value, offset: ir.Value) -> ir.Value:
    """The opaque address of an element. `kind` is the Numba type of `pointer`."""
    address = builder.gep(pointer, [offset], source_etype=llvm_element(kind.dtype))
    # Numba's own pointers are still typed, and llvmlite skips a cast from those to opaque ones.
    address.type = ir.PointerType()
    return address


def _vector(kind: Any) -> ir.VectorType:
    return ir.VectorType(llvm_element(kind.dtype), LANES)


def _first_lanes(builder: Any, count: ir.Value) -> ir.Value:
    limit = broadcast(builder, builder.trunc(count, cgutils.int32_t))
    return builder.icmp_signed("<", constant(list(range(LANES))), limit)


@intrinsic
def at(_: Any, pointer: Any, offset: Any) -> Intrinsic:
    element = llvm_element(pointer.dtype)
    return pointer(pointer, types.int64), lambda c, b, _, v: b.gep(
        v[0], [v[1]], source_etype=element
    )


def _held_as(kind: Any) -> Vector:
    """The vectors that a pointer loads and stores. A uint16 holds the bits of a bfloat16."""
    return {types.uint16: FLOATS, types.int8: INTEGERS}.get(kind.dtype) or Vector(kind.dtype)


def _widen(builder: Any, kind: Any, vector: ir.Value) -> ir.Value:
    if kind.dtype == types.int8:
        return builder.sext(vector, _HALF_A_WORD.type)
    if kind.dtype != types.uint16:
        return vector
    bits = builder.shl(builder.zext(vector, _HALF_A_WORD.type), _HALF_A_WORD)
    return builder.bitcast(bits, ir.VectorType(ir.FloatType(), LANES))


def _narrow(builder: Any, kind: Any, vector: ir.Value) -> ir.Value:
    """A float goes to the nearest bfloat16, and to the even one on a tie."""
    if kind.dtype == types.int8:
        return builder.trunc(vector, _vector(kind))
    if kind.dtype != types.uint16:
        return vector
    bits = builder.bitcast(vector, _HALF_A_WORD.type)
    is_odd = builder.and_(builder.lshr(bits, _HALF_A_WORD), constant([1] * LANES))
    rounded = builder.add(builder.add(bits, constant([0x7FFF] * LANES)), is_odd)
    return builder.trunc(builder.lshr(rounded, _HALF_A_WORD), _vector(kind))


@intrinsic
def load(_: Any, pointer: Any, offset: Any) -> Intrinsic:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> ir.Value:
        address = _address(builder, pointer, *values)
        return _widen(builder, pointer, builder.load(address, align=1, typ=_vector(pointer)))

    return _held_as(pointer)(pointer, types.int64), lower


@intrinsic
def store(_: Any, pointer: Any, offset: Any, vector: Any) -> Intrinsic:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = _address(builder, pointer, *values[:2])
        builder.store(_narrow(builder, pointer, values[2]), address, align=1)

    return types.void(pointer, types.int64, _held_as(pointer)), lower


@intrinsic
def load_first(_: Any, pointer: Any, offset: Any, count: Any) -> Intrinsic:
    """Read `count` lanes only; the rest are 0."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> ir.Value:
        address, mask = _address(builder, pointer, *values[:2]), _first_lanes(builder, values[2])
        zeros = ir.Constant(_vector(pointer), None)
        name = f"llvm.masked.load.{llvm_name(pointer.dtype)}.p0"
        loaded = call_llvm(builder, name, zeros.type, address, _UNALIGNED, mask, zeros)
        return _widen(builder, pointer, loaded)

    return _held_as(pointer)(pointer, types.int64, types.int64), lower


@intrinsic
def store_first(_: Any, pointer: Any, offset: Any, count: Any, vector: Any) -> Intrinsic:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address, mask = _address(builder, pointer, *values[:2]), _first_lanes(builder, values[2])
        name = f"llvm.masked.store.{llvm_name(pointer.dtype)}.p0"
        stored = _narrow(builder, pointer, values[3])
        call_llvm(builder, name, ir.VoidType(), stored, address, _UNALIGNED, mask)

    return types.void(pointer, types.int64, types.int64, _held_as(pointer)), lower


@intrinsic(prefer_literal=True)
def on_stack(_: Any, like: Any, count: Any) -> Intrinsic:
    """Room for a constant number of elements, which the compiler may keep in registers."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> ir.Value:
        room = cgutils.alloca_once(
            builder, ir.ArrayType(llvm_element(like.dtype), count.literal_value)
        )
        return builder.bitcast(room, context.get_value_type(like))

    return like(like, count), lower


@intrinsic
def copy(_: Any, source: Any, target: Any, count: Any) -> Intrinsic:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        cgutils.raw_memcpy(builder, values[1], values[0], values[2], source.dtype.bitwidth // 8)

    return types.void(source, source, types.int64), lower


@intrinsic
def prefetch(_: Any, pointer: Any, offset: Any) -> Intrinsic:
    """Ask for a cache line ahead of its use. Harmless past the end of an array."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = _address(builder, pointer, *values)
        read, into_l2, data = (cgutils.int32_t(flag) for flag in (0, 2, 1))
        call_llvm(builder, "llvm.prefetch.p0", ir.VoidType(), address, read, into_l2, data)

    return types.void(pointer, types.int64), lower


@intrinsic
def clear(_: Any, pointer: Any, count: Any) -> Intrinsic:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        size = builder.mul(values[1], cgutils.intp_t(pointer.dtype.bitwidth // 8))
        cgutils.memset(builder, values[0], size, 0)

    return types.void(pointer, types.int64), lower


@intrinsic
def transpose_tile(_: Any, source: Any, source_step: Any, target: Any, step: Any) -> Intrinsic:
    """Transpose 16 x 16 elements in registers."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        def row(pointer: ir.Value, pitch: ir.Value, number: int) -> ir.Value:
            return _address(builder, source, pointer, builder.mul(pitch, cgutils.intp_t(number)))

        vector_type = _vector(source)
        rows = [
            builder.load(row(values[0], values[1], i), align=1, typ=vector_type)
            for i in range(LANES)
        ]
        half = LANES // 2
        zips = [
            constant([start + i // 2 + i % 2 * LANES for i in range(LANES)]) for start in (0, half)
        ]
        for _ in range(LANES.bit_length() - 1):  # four perfect shuffles make a transpose
            rows = [
                builder.shuffle_vector(rows[i], rows[i + half], z)
                for i in range(half)
                for z in zips
            ]
        for i, vector in enumerate(rows):
            builder.store(vector, row(values[2], values[3], i), align=1)

    return types.void(source, types.int64, source, types.int64), lower


@inlined
def first_channel(lane: int, channels: int) -> int:
    """A pixel's last vector overlaps the one before it, since a mask is slow without AVX-512."""
    return min(lane, max(channels - LANES, 0))


@inlined
def transpose(
    source: Pointer, source_step: int, target: Pointer, target_step: int, rows: int, columns: int
) -> None:
    """target[j, i] = source[i, j]; a step is the distance between two rows."""
    if rows < LANES or columns < LANES:
        for i in range(rows):
            for j in range(columns):
                target[j * target_step + i] = source[i * source_step + j]
        return
    for top in range(0, rows, LANES):
        for left in range(0, columns, LANES):
            i, j = min(top, rows - LANES), min(left, columns - LANES)  # the last tiles overlap
            corner = at(source, i * source_step + j)
            transpose_tile(corner, source_step, at(target, j * target_step + i), target_step)
