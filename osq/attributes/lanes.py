"""Sixteen float32 values as one Numba value, which LLVM maps to the processor's vector registers.

Every operation is correctly rounded lane by lane, and sums run in one fixed order, so the results
are the same whatever the width of those registers.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from osq.jit import inlined

LANES = 16
#: What float64 values are coarsened with.
BULK = 2.0**22
#: In annotations: a value that exists only inside compiled code.
Lanes = Any

_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_DOUBLES = ir.VectorType(ir.DoubleType(), LANES)
_WORDS = ir.VectorType(ir.IntType(32), LANES)


class _LanesType(types.Type):
    pass


_lanes = _LanesType("Lanes")
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))


def _shuffle(builder: Any, vector: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.Constant(_WORDS, order))


def _repeat(builder: Any, scalar: Any) -> Any:
    blank = ir.Constant(ir.VectorType(scalar.type, LANES), None)
    return _shuffle(builder, builder.insert_element(blank, scalar, ir.IntType(32)(0)), [0] * LANES)


def _call(builder: Any, name: str, vector: Any) -> Any:
    signature = ir.FunctionType(_FLOATS, [_FLOATS])
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.v16f32")
    return builder.call(function, [vector])


def _fold(builder: Any, vector: Any, combine: Callable[[Any, Any], Any]) -> Any:
    """Combines lanes 8, 4, 2 and 1 apart, which leaves the result in every lane."""
    for distance in (8, 4, 2, 1):
        vector = combine(vector, _shuffle(builder, vector, [i ^ distance for i in range(LANES)]))
    return vector


def _operation(result: Any, *parameters: Any) -> Callable[[Callable[..., Any]], Any]:
    """Makes an intrinsic of a function that emits IR.

    A parameter is a Numba type to cast to, `_lanes` (a number fills every lane), or None for an
    array, which arrives as the address of its first element.
    """

    def decorate(emit: Callable[..., Any]) -> Any:
        def convert(context: Any, builder: Any, value: Any, given: Any, wanted: Any) -> Any:
            if wanted is None:
                return context.make_array(given)(context, builder, value).data
            if wanted is _lanes and given is not _lanes:
                return _repeat(builder, context.cast(builder, value, given, types.float32))
            return context.cast(builder, value, given, wanted)

        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            triples = zip(values, signature.args, parameters, strict=True)
            emitted = emit(builder, *(convert(context, builder, *triple) for triple in triples))
            return context.get_dummy_value() if result is types.none else emitted

        # Numba reads an intrinsic's arity from its signature.
        typers = (
            lambda _, a: (result(a), generate),
            lambda _, a, b: (result(a, b), generate),
            lambda _, a, b, c: (result(a, b, c), generate),
        )
        return intrinsic(typers[len(parameters) - 1])

    return decorate


@_operation(_lanes, None, types.int64)
def load(builder: Any, array: Any, start: Any) -> Any:
    """Sixteen elements of a contiguous float32 array, from flat index `start`."""
    return builder.load(builder.gep(array, [start]), typ=_FLOATS, align=4)


@_operation(types.none, None, types.int64, _lanes)
def store(builder: Any, array: Any, start: Any, value: Any) -> None:
    """The inverse of `load`."""
    builder.store(value, builder.bitcast(builder.gep(array, [start]), _FLOATS.as_pointer()), 4)


@_operation(_lanes, None, types.int64, types.float64)
def offsets(builder: Any, array: Any, start: Any, origin: Any) -> Any:
    """Sixteen elements of a float64 array less `origin`, coarsened, then rounded to float32."""
    doubles = builder.load(builder.gep(array, [start]), typ=_DOUBLES, align=8)
    bulk = ir.Constant(_DOUBLES, [BULK] * LANES)
    gaps = builder.fadd(builder.fsub(doubles, _repeat(builder, origin)), bulk)
    return builder.fptrunc(builder.fsub(gaps, bulk), _FLOATS)


@_operation(_lanes, _lanes)
def filled(builder: Any, value: Any) -> Any:
    return value


@_operation(_lanes, _lanes)
def root(builder: Any, value: Any) -> Any:
    return _call(builder, "sqrt", value)


@_operation(_lanes, _lanes)
def magnitude(builder: Any, value: Any) -> Any:
    return _call(builder, "fabs", value)


@_operation(_lanes, _lanes, _lanes, _lanes)
def clamp(builder: Any, value: Any, low: Any, high: Any) -> Any:
    """NaN gives `low`."""
    value = builder.select(builder.fcmp_ordered(">", value, low), value, low)
    return builder.select(builder.fcmp_ordered("<", value, high), value, high)


@_operation(_lanes, _lanes, _lanes)
def where_positive(builder: Any, test: Any, value: Any) -> Any:
    """`value` in the lanes where `test` is above zero, and zero in the others."""
    zero = ir.Constant(_FLOATS, None)
    return builder.select(builder.fcmp_ordered(">", test, zero), value, zero)


@_operation(_lanes, _lanes)
def rough_log2(builder: Any, value: Any) -> Any:
    """Exact at powers of two and straight between them: a positive float's bit pattern."""
    bits = builder.sub(builder.bitcast(value, _WORDS), ir.Constant(_WORDS, [127 << 23] * LANES))
    return builder.fmul(builder.sitofp(bits, _FLOATS), ir.Constant(_FLOATS, [2.0**-23] * LANES))


@_operation(_lanes, _lanes)
def rough_exp2(builder: Any, value: Any) -> Any:
    """The inverse of `rough_log2`, for values within +-126."""
    bits = builder.fptosi(builder.fmul(value, ir.Constant(_FLOATS, [2.0**23] * LANES)), _WORDS)
    return builder.bitcast(builder.add(bits, ir.Constant(_WORDS, [127 << 23] * LANES)), _FLOATS)


@_operation(types.float32, _lanes, types.int64)
def lane(builder: Any, value: Any, index: Any) -> Any:
    return builder.extract_element(value, index)


@_operation(types.float32, _lanes)
def total(builder: Any, value: Any) -> Any:
    return builder.extract_element(_fold(builder, value, builder.fadd), ir.IntType(32)(0))


@_operation(_lanes, _lanes)
def greatest(builder: Any, value: Any) -> Any:
    """The greatest lane, in every lane. No lane may be NaN."""
    return _fold(builder, value, lambda a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))


@_operation(types.int64, _lanes, types.int64)
def least_key(builder: Any, value: Any, above: Any) -> Any:
    """The least key that exceeds `above`, or 2**31 - 1.

    A key is a lane's bit pattern with the lane's number as its low four bits. Keys of positive
    values sort as the values do.
    """
    keys = builder.and_(builder.bitcast(value, _WORDS), ir.Constant(_WORDS, [-LANES] * LANES))
    keys = builder.or_(keys, ir.Constant(_WORDS, list(range(LANES))))
    wanted = builder.icmp_signed(">", keys, _repeat(builder, builder.trunc(above, _WORDS.element)))
    keys = builder.select(wanted, keys, ir.Constant(_WORDS, [2**31 - 1] * LANES))
    keys = _fold(builder, keys, lambda a, b: builder.select(builder.icmp_signed("<", a, b), a, b))
    return builder.sext(builder.extract_element(keys, ir.IntType(32)(0)), ir.IntType(64))


@inlined
def coarsen(value: Lanes, bulk: float) -> Lanes:
    """Rounds away whatever is tiny beside `bulk`, in lanes or in a float64.

    This keeps subnormal numbers, which some processes flush to zero, out of every result.
    """
    return value + bulk - bulk


def _define(symbol: Any, instruction: str) -> None:
    apply = _operation(_lanes, _lanes, _lanes)(
        lambda builder, a, b: getattr(builder, instruction)(a, b)
    )
    options: Any = {"forceinline": True, "_nrt": False}
    overload(symbol, jit_options=options)(
        lambda a, b: (lambda a, b: apply(a, b)) if _lanes in (a, b) else None
    )


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
