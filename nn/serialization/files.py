"""Reads and writes safetensors files, which hold arrays and text, and never code."""

import os
import secrets
import shutil
import stat
import zlib
from pathlib import Path

import numpy as np
import safetensors
import safetensors.numpy

from autograd.core.arrays import Array

_NUMPY_DTYPES = {"F64", "F32", "F16", "I64", "I32", "I16", "I8", "U64", "U32", "U16", "U8", "BOOL"}


def compute_checksum(arrays: dict[str, Array], text: str) -> int:
    """Return the CRC-32 of `text`, then of each array's key, dtype, shape and bytes, by key."""
    checksum = zlib.crc32(text.encode())
    for key in sorted(arrays):
        array = np.asarray(arrays[key], order="C")
        checksum = zlib.crc32(f"{key} {array.dtype.str} {array.shape}".encode(), checksum)
        checksum = zlib.crc32(array.data, checksum)
    return checksum


def write_arrays(path: Path, arrays: dict[str, Array], metadata: dict[str, str]) -> None:
    """Write `arrays` and `metadata` to `path` atomically, by renaming a temporary file."""
    path = path.expanduser().resolve()  # So that a symbolic link keeps its target.
    if not path.parent.is_dir():
        raise FileNotFoundError(f"the directory {path.parent} does not exist: create it first")
    if path.exists() and not (path.is_file() and os.access(path, os.W_OK)):
        raise PermissionError(f"{path} is not a writable regular file: choose another path")
    # safetensors writes an array's buffer as is, so it must be C-contiguous.
    arrays = {key: np.asarray(array, order="C") for key, array in arrays.items()}
    temporary_path = path.with_name(f".{secrets.token_hex(8)}.partial")
    try:
        temporary_path.touch(exist_ok=False)
        if path.exists():
            shutil.copymode(path, temporary_path)
        mode = stat.S_IMODE(temporary_path.stat().st_mode)
        safetensors.numpy.save_file(arrays, temporary_path, metadata)
        temporary_path.chmod(mode)  # Newer versions of safetensors replace it with a 0600 file.
        # Older ones can write a header that is larger than they accept when reading.
        with safetensors.safe_open(temporary_path, "numpy"), temporary_path.open("rb+") as file:
            os.fsync(file.fileno())
        os.replace(temporary_path, path)
    except safetensors.SafetensorError as error:
        raise OSError(f"{path} could not be written ({error})") from None
    finally:
        temporary_path.unlink(missing_ok=True)


def read_arrays(path: Path) -> tuple[dict[str, Array], dict[str, str]]:
    """Return the arrays in `path`, as copies that do not depend on the file, and its metadata."""
    path = path.expanduser()
    path.open("rb").close()  # Python's errors for a missing file or a directory name the path.
    try:
        with safetensors.safe_open(path, "numpy") as file:
            dtypes = {key: file.get_slice(key).get_dtype() for key in file.keys()}  # noqa: SIM118
            arrays = {key: file.get_tensor(key) for key in dtypes if dtypes[key] in _NUMPY_DTYPES}
            metadata = file.metadata() or {}
        if len(arrays) < len(dtypes):
            tensors = safetensors.deserialize(path.read_bytes())  # type: ignore[no-untyped-call]
            for key, tensor in tensors:
                if key not in arrays:
                    flat = _convert_to_float32(key, tensor["dtype"], tensor["data"])
                    arrays[key] = flat.reshape(tensor["shape"])
    except safetensors.SafetensorError as error:
        raise ValueError(
            f"{path} is not a complete safetensors file ({error}): copy or save it again. From "
            "PyTorch, write it with safetensors.torch.save_model, not torch.save"
        ) from None
    return arrays, metadata


def _convert_to_float32(key: str, stored_dtype: str, data: bytes) -> Array:
    """Decode bfloat16, which NumPy lacks. It is the upper 16 bits of a float32."""
    if stored_dtype != "BF16":
        raise ValueError(
            f"{key} is stored as {stored_dtype}, which is not supported: save it as float32"
        )
    return (np.frombuffer(data, "<u2").astype(np.uint32) << 16).view(np.float32)
