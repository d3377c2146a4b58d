"""The library's errors as exceptions."""

import errno
import os


class DamagedFileError(OSError, ValueError):
    """A safetensors file or an index breaks its format, or a packed file, an object or a KV entry fails its checks."""

    __module__ = "headrace"


class StateDictError(ValueError, RuntimeError):
    """A checkpoint does not fit a module. It is also a RuntimeError, which is what `load_state_dict` raises."""

    __module__ = "headrace"


# For errors with no errno of their own. OSError picks its subclass by the number.
_NUMBERS = {
    "not_found": errno.ENOENT,
    "already_exists": errno.EEXIST,
    "not_a_file": errno.EINVAL,
    "permission_denied": errno.EACCES,
    "no_space": errno.ENOSPC,
    "end_of_file": errno.ENODATA,
    "bad_address": errno.EFAULT,
    "buffer_too_small": errno.EFAULT,
    "out_of_memory": errno.ENOMEM,
    "no_gpu": errno.ENODEV,
    "cancelled": errno.ECANCELED,
    "deadline_exceeded": errno.ETIMEDOUT,
    "busy": errno.EBUSY,
    "unsupported": errno.EOPNOTSUPP,
}


def translate(code: str, number: int, message: bytes, name: bytes) -> Exception:
    text = message.decode(errors="backslashreplace")
    if code == "invalid_argument" and number == 0:
        return ValueError(text)
    is_damage = code in ("invalid_argument", "io_error") and number == errno.EBADMSG
    filename = [os.fsdecode(name)] if name else []
    return (DamagedFileError if is_damage else OSError)(number or _NUMBERS.get(code, errno.EIO), text, *filename)
