"""The numba type of a SIMD vector, and the LLVM instructions behind the functions of `simd`."""

import operator
from collections.abc import Callable
from functools import wraps
from typing import Any

import numba
from llvmlite import ir
from numba.extending import lower_builtin, models, register_model, type_callable

WIDTH = 8  # a cache line of float64
_INT32 = ir.IntType(32)
_FLOATS = ir.VectorType(ir.DoubleType(), WIDTH)


class VectorType(numba.types.Type):
    def __init__(self) -> None:
        super().__init__("SimdVector")


VECTOR = VectorType()
register_model(VectorType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))


def _define_operator(function: Any, instruction: str) -> None:
    type_callable(function)(lambda _: lambda a, b: VECTOR if a == b == VECTOR else None)
    lower_builtin(function, VectorType, VectorType)(
        lambda context, builder, signature, args: getattr(builder, instruction)(*args)
    )


# No `+=`: with NUMBA_DISABLE_JIT=1 it would change a NumPy array that other names share.
_define_operator(operator.add, "fadd")
_define_operator(operator.mul, "fmul")


def compile_intrinsic(function: Callable[..., Any]) -> Any:
    """Replace `function` in kernels by the method of `VectorEmitter` that has its name."""
    name = function.__name__

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        result = getattr(VectorEmitter(context, builder), name)(signature.args, *args)
        return context.get_dummy_value() if result is None else result

    def infer_type(*types: Any) -> Any:
        if name == "load_rows":
            return numba.types.UniTuple(VECTOR, len(types[2]))
        result = function.__annotations__["return"]
        return {None: numba.void, float: numba.float64}.get(result, VECTOR)

    type_callable(function)(lambda _: wraps(function)(infer_type))
    lower_builtin(function, numba.types.VarArg(numba.types.Any))(generate_code)
    return function


class VectorEmitter:
    """A method named as in `simd` takes its arguments' numba types, then their LLVM values."""

    def __init__(self, context: Any, builder: Any) -> None:
        self.context, self.builder = context, builder

    def broadcast(self, types: Any, value: Any) -> Any:
        empty = ir.VectorType(value.type, WIDTH)(None)
        first = self.builder.insert_element(empty, value, _INT32(0))
        return self.builder.shuffle_vector(first, empty, ir.VectorType(_INT32, WIDTH)(None))

    def sum_elements(self, types: Any, vector: Any) -> Any:
        name, zero = f"llvm.vector.reduce.fadd.v{WIDTH}f64", ir.DoubleType()(-0.0)
        return self._call(name, zero.type, zero, vector, fastmath=("reassoc",))

    def load_vector(self, types: Any, array: Any, row: Any, column: Any) -> Any:
        return self._load(types[0], array, (row, column), None)

    def load_rows(
        self, types: Any, array: Any, shifts: Any, rows: Any, column: Any, count: Any
    ) -> Any:
        builder, kinds = self.builder, types[1]

        def load_row(row: Any, mask: Any) -> Any:
            vector = self._load(types[0], array, (row, column), mask)
            if kinds[0] != numba.types.none:
                pointer = self._get_pointer(kinds[0], builder.extract_value(shifts, 0), (row,))
                vector = builder.fsub(vector, self.broadcast(None, builder.load(pointer)))
                vector = vector if mask is None else builder.select(mask, vector, _FLOATS(None))
            if kinds[1] != numba.types.none:
                shift = self._load(kinds[1], builder.extract_value(shifts, 1), (column,), mask)
                vector = builder.fsub(vector, shift)
            return vector

        indices = [builder.extract_value(rows, index) for index in range(len(types[2]))]
        vectors = self._branch_on_count(count, lambda mask: [load_row(i, mask) for i in indices])
        return self.context.make_tuple(builder, numba.types.UniTuple(VECTOR, len(indices)), vectors)

    def store_vector(self, types: Any, array: Any, row: Any, column: Any, vector: Any) -> None:
        pointer = self._get_pointer(types[0], array, (row, column), vector.type)
        self.builder.store(vector, pointer, align=1)

    def add_vector(self, types: Any, array: Any, row: Any, column: Any, vector: Any) -> None:
        if types[0].dtype == numba.float32:
            vector = self.builder.fptrunc(vector, ir.VectorType(ir.FloatType(), WIDTH))
        pointer = self._get_pointer(types[0], array, (row, column), vector.type)
        total = self.builder.fadd(self.builder.load(pointer, align=1), vector)
        self.builder.store(total, pointer, align=1)

    def prefetch_entry(self, types: Any, array: Any, row: Any, column: Any) -> None:
        self.emit_prefetch(self._get_pointer(types[0], array, (row, column), ir.IntType(8)))

    def emit_prefetch(self, pointer: Any) -> None:
        read, high_locality, data_cache = _INT32(0), _INT32(3), _INT32(1)
        self._call("llvm.prefetch.p0", ir.VoidType(), pointer, read, high_locality, data_cache)

    def _call(self, name: str, result: Any, *args: Any, **options: Any) -> Any:
        module, kind = self.builder.module, ir.FunctionType(result, [arg.type for arg in args])
        function = module.globals.get(name) or ir.Function(module, kind, name)
        return self.builder.call(function, args, **options)

    def _get_pointer(self, kind: Any, array: Any, indices: Any, target: Any = None) -> Any:
        assert kind.layout == "C"
        builder = self.builder
        fields = self.context.make_array(kind)(self.context, builder, array)
        index = indices[-1]
        if len(indices) == 2:
            row_length = builder.extract_value(fields.shape, 1)
            index = builder.add(builder.mul(indices[0], row_length), index)
        pointer = builder.gep(fields.data, [index])
        return builder.bitcast(pointer, target.as_pointer()) if target else pointer

    def _load(self, kind: Any, array: Any, indices: Any, mask: Any) -> Any:
        """Load and convert to float64. Entries outside `mask` are zero, and are not read."""
        stored = ir.VectorType(self.context.get_data_type(kind.dtype), WIDTH)
        pointer = self._get_pointer(kind, array, indices, stored)
        if mask is None:
            vector = self.builder.load(pointer, align=1)
        else:
            name = f"llvm.masked.load.v{WIDTH}{stored.element.intrinsic_name}.p0"
            vector = self._call(name, stored, pointer, _INT32(1), mask, stored(None))
        if isinstance(kind.dtype, numba.types.Float):
            return self.builder.fpext(vector, _FLOATS) if kind.dtype == numba.float32 else vector
        is_signed = getattr(kind.dtype, "signed", False)
        return (self.builder.sitofp if is_signed else self.builder.uitofp)(vector, _FLOATS)

    def _branch_on_count(self, count: Any, load: Callable[[Any], list[Any]]) -> list[Any]:
        """Return `load(mask)`, with no mask if `count` fills the vector, which is faster."""
        builder, incoming = self.builder, []
        is_full = builder.icmp_signed(">=", count, count.type(WIDTH))
        with builder.if_else(is_full, likely=True) as (full, partial):
            with full:
                incoming.append((load(None), builder.block))
            with partial:
                positions = ir.VectorType(count.type, WIDTH)([*range(WIDTH)])
                mask = builder.icmp_signed("<", positions, self.broadcast(None, count))
                incoming.append((load(mask), builder.block))
        results = [builder.phi(_FLOATS) for _ in incoming[0][0]]
        for vectors, block in incoming:
            for result, vector in zip(results, vectors, strict=True):
                result.add_incoming(vector, block)
        return results
