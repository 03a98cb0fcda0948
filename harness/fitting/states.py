"""A trained model's state as a NumPy archive: its large arrays, and a pickle of the rest.

For a built-in model that pickle names no class and no function, and one that does is refused. So
it can give only numbers, text, lists, tuples, sets and dictionaries, and loading it runs no code.
"""

import io
import pickle
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any

import cloudpickle
import numpy as np
import torch
from scipy import sparse

_SPARSE = {
    kind.__name__: kind
    for kind in (sparse.csr_array, sparse.csc_array, sparse.csr_matrix, sparse.csc_matrix)
}
_STRUCTURE = "structure"
_SMALL_BYTES = 1 << 16


class _Writer(cloudpickle.Pickler):
    def __init__(self, file: IO[bytes], given: Mapping[str, object], any_object: bool) -> None:
        super().__init__(file, protocol=5)
        self.any_object = any_object
        self.arrays: dict[str, np.ndarray] = {}
        # An object stays in here, so that no other can take its id.
        self.met: dict[int, tuple[object, Any]] = {id(v): (v, k) for k, v in given.items()}

    def persistent_id(self, value: Any) -> Any:
        if id(value) not in self.met and (reference := self._reference(value)):
            self.met[id(value)] = value, reference
        return self.met[id(value)][1] if id(value) in self.met else None

    def _reference(self, value: Any) -> tuple[Any, ...] | None:
        kind = type(value)
        if (kind is np.ndarray or isinstance(value, np.generic)) and not value.dtype.hasobject:
            return self._add(np.asarray(value)), "array" if kind is np.ndarray else "scalar"
        if kind is torch.Tensor and value.layout == torch.strided and not value.is_quantized:
            exact = value.float() if value.dtype == torch.bfloat16 else value  # NumPy lacks it
            return self._add(exact.numpy(force=True)), str(value.dtype)
        if kind in _SPARSE.values():
            parts = value.data, value.indices, value.indptr, np.array(value.shape)
            first, *others = map(self._add, parts)
            return first, kind.__name__, *others
        return ("", "device") if kind is torch.device else None

    def _add(self, array: np.ndarray) -> str | tuple[Any, ...]:
        """A small one stays in the pickle, since a model may have millions, as keys for one."""
        if 0 < array.nbytes < _SMALL_BYTES and array.dtype.kind != "V":
            order: Any = "F" if np.isfortran(array) else "C"
            return len(self.met), array.tobytes(order), array.dtype.str, array.shape, order
        self.arrays[name := str(len(self.arrays))] = array
        return name

    def reducer_override(self, value: Any) -> Any:
        if not self.any_object:
            raise pickle.PicklingError(f"its state has a {type(value).__name__}")
        return super().reducer_override(value)


class _Reader(pickle.Unpickler):
    def __init__(self, archive: Any, given: Mapping[str, object], any_object: bool) -> None:
        super().__init__(io.BytesIO(archive[_STRUCTURE].tobytes()))
        self.archive, self.any_object = archive, any_object
        self.met: dict[Any, object] = {**given}

    def persistent_load(self, reference: Any) -> Any:
        if reference not in self.met:
            self.met[reference] = self._value(*reference)
        return self.met[reference]

    def _array(self, place: str | tuple[Any, ...]) -> np.ndarray:
        if isinstance(place, str):
            return self.archive[place]
        _, content, dtype, shape, order = place  # its number keeps two equal arrays apart
        return np.frombuffer(bytearray(content), dtype).reshape(shape, order=order)

    def _value(self, place: Any, kind: str, *others: Any) -> Any:
        if kind == "device":
            return torch.device("cpu")
        array = self._array(place)
        if kind in _SPARSE:
            indices, starts, shape = map(self._array, others)
            matrix = _SPARSE[kind]((array, indices, starts), shape=tuple(shape))
            matrix.check_format()  # kernels trust the indices
            return matrix
        if kind.startswith("torch."):
            tensor = torch.from_numpy(array)
            return tensor.bfloat16() if kind == str(torch.bfloat16) else tensor
        return array[()] if kind == "scalar" else array

    def find_class(self, module: str, name: str) -> Any:
        if not self.any_object:
            raise pickle.UnpicklingError(f"it names {module}.{name}, and may hold only data")
        return super().find_class(module, name)


def write_state(file: IO[bytes], state: Any, given: Mapping[str, object], any_object: bool) -> None:
    """The objects `given` are written as their names. Tensors will be read onto the CPU."""
    structure = io.BytesIO()
    writer = _Writer(structure, given, any_object)
    writer.dump(state)
    arrays = writer.arrays | {_STRUCTURE: np.frombuffer(structure.getbuffer(), np.uint8)}
    np.savez(file, allow_pickle=False, **arrays)


def read_state(path: Path, given: Mapping[str, object], any_object: bool) -> Any:
    with np.load(path, allow_pickle=False) as archive:
        return _Reader(archive, given, any_object).load()
