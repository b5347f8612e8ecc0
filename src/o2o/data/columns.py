"""Named arrays in HDF5 and NPZ files: judged by their headers first, then read as float32 or flags."""

import math
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from o2o.errors import O2OError

MAX_ROWS = 100_000_000
MAX_BYTES = 32 * 2**30  # as float32

_DAMAGE = (OSError, EOFError, KeyError, ValueError, RuntimeError, zipfile.BadZipFile, zlib.error)


@dataclass(frozen=True)
class Column:
    """An array that has not been read yet. `key` is spelt as in the file."""

    key: str
    shape: tuple[int, ...]
    dtype: np.dtype
    read: Callable[[], np.ndarray]

    def __post_init__(self) -> None:
        if self.dtype.hasobject:
            raise O2OError(f"{self.key} holds pickled objects or ragged rows: save plain arrays of numbers.")
        if self.dtype.kind not in "biuf":
            raise O2OError(f"{self.key} holds {self.dtype}, not numbers.")
        if not self.shape:
            raise O2OError(f"{self.key} is a single value, where one row for each step is needed.")
        if min(self.shape) < 1:
            raise O2OError(f"{self.key} is empty: its shape is {self.shape}.")

    def __len__(self) -> int:
        return self.shape[0]

    @property
    def width(self) -> int:
        return math.prod(self.shape[1:])

    def numbers(self) -> np.ndarray:
        """[N, width] float32, all finite."""
        stored = self.read().reshape(len(self), self.width)
        with np.errstate(over="ignore"):
            values = np.ascontiguousarray(stored, dtype=np.float32)
        # NaN and infinity both reach an extreme, so a clean array needs no mask of its own size.
        if not (np.isfinite(values.min()) and np.isfinite(values.max())):
            row, column = divmod(int(np.isfinite(values).argmin()), self.width)
            found = "NaN" if np.isnan(stored[row, column]) else stored[row, column]
            raise O2OError(f"{self.key} has {found} at row {row}: every value must be a finite float32.")
        return values

    def flags(self) -> np.ndarray:
        """[N] bool."""
        stored = self.read().reshape(len(self))
        flags = stored.astype(bool)
        if (wrong := flags != stored).any():
            row = int(wrong.argmax())
            raise O2OError(f"{self.key} has {stored[row]} at row {row}: a flag must be 0 or 1.")
        return flags


def check_size(shapes: Mapping[str, tuple[int, ...]]) -> None:
    total = 0
    for key, shape in shapes.items():
        if shape[0] > MAX_ROWS:
            raise O2OError(f"{key} has {shape[0]:,} rows, and the limit is {MAX_ROWS:,}.")
        total += 4 * math.prod(shape)
        if total > MAX_BYTES:
            raise O2OError(
                f"{key} of shape {shape} takes the data past the limit of {MAX_BYTES // 2**30} GiB."
            )


@contextmanager
def reading(what: object) -> Iterator[None]:
    """Put the name of the data in front of every refusal, and make a damaged file one of them."""
    try:
        yield
    except O2OError as error:
        raise O2OError(f"Cannot use {what}: {error}") from error
    except MemoryError as error:
        raise O2OError(f"Cannot use {what}: it does not fit in this machine's memory.") from error
    except PermissionError as error:
        raise O2OError(f"Cannot read {what}: {error.strerror}.") from error
    except BlockingIOError as error:
        raise O2OError(f"Cannot read {what}: another program has it open for writing.") from error
    except _DAMAGE as error:
        raise O2OError(f"Cannot use {what}: it is truncated or damaged ({error}).") from error


@contextmanager
def opened(path: Path) -> Iterator[dict[str, Callable[[], Column]]]:
    """The file's top-level keys. Calling a value reads that key's header; other keys are never touched."""
    with path.open("rb") as file:
        start = file.read(4)
    if not start:
        raise O2OError("the file is empty.")
    if start.startswith(b"PK"):
        with zipfile.ZipFile(path) as archive:
            names = archive.namelist()
            if any(name.endswith(".pkl") for name in names):
                raise O2OError(_PICKLED)
            yield {name.removesuffix(".npy"): partial(_npz_column, archive, name) for name in names}
    elif h5py.is_hdf5(path):
        with h5py.File(path, "r") as group:
            yield {key: partial(hdf5_column, group, key) for key in group}
    elif start.startswith(b"\x80"):
        raise O2OError(_PICKLED)
    else:
        raise O2OError("it is neither HDF5 nor NPZ. Save named arrays with numpy.savez or h5py.")


_PICKLED = "it is a pickle, which can run code when it is opened. Save the arrays with numpy.savez instead."


def hdf5_member(group: h5py.Group, key: str) -> Any:
    """`group[key]`, unless that would follow a link: one can lead to any file on this machine."""
    link = group.get(key, getlink=True)
    name = f"{group.name}/{key}".lstrip("/")
    if link is None:
        raise O2OError(f"{name} is missing.")
    if not isinstance(link, h5py.HardLink):
        raise O2OError(f"{name} is a link, and links are not followed: store the array itself.")
    return group[key]


def hdf5_column(group: h5py.Group, key: str) -> Column:
    array = hdf5_member(group, key)
    name = array.name.lstrip("/")
    if not isinstance(array, h5py.Dataset):
        raise O2OError(f"{name} is a group, as a Dict space is stored: only Box spaces are supported.")
    if array.is_virtual or array.external:
        raise O2OError(f"{name} keeps its values in external files, which are not opened.")

    def read() -> np.ndarray:
        # HDF5 returns zeros for what a writer reserved and never filled. For flags, that can be meant.
        if array.ndim > 1 and array.shape[1] > 1 and not _all_written(array):
            raise O2OError(f"{name} declares {len(array):,} rows, but some or all were never written.")
        return array[()]

    return Column(name, array.shape or (), array.dtype, read)


def _all_written(array: h5py.Dataset) -> bool:
    if array.chunks is None:
        return array.id.get_storage_size() > 0
    needed = math.prod(-(-size // step) for size, step in zip(array.shape, array.chunks, strict=True))
    return array.id.get_num_chunks() >= needed


def _npz_column(archive: zipfile.ZipFile, name: str) -> Column:
    npy = np.lib.format
    with archive.open(name) as file:
        header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
        shape, _, dtype = header(file)
    key = name.removesuffix(".npy")

    def read() -> np.ndarray:
        if archive.getinfo(name).file_size < math.prod(shape) * dtype.itemsize:
            raise O2OError(f"{key} is truncated: it holds less than the shape {shape} that it declares.")
        with archive.open(name) as file:
            return npy.read_array(file, allow_pickle=False)

    return Column(key, shape, dtype, read)
