"""Everything, other than the message, that decides a digest."""

import operator
from typing import NamedTuple, Unpack

from hopsum._errors import InvalidArgumentError, LimitError
from hopsum._types import FunctionOptions, check_names
from hopsum.v1 import hash_pb2 as pb

CHUNK_SIZE = 8192
MAX_OUTPUT = MAX_CUSTOMIZATION = 1 << 20


class _Algorithm(NamedTuple):
    id: pb.Algorithm
    rate: int
    default_length: int
    cv_size: int  # 0 if it has no tree
    is_fixed: bool = False  # it has one length, and no domain byte


_ALGORITHMS = {
    "kt128": _Algorithm(pb.ALGORITHM_KT128, 168, 32, 32),
    "kt256": _Algorithm(pb.ALGORITHM_KT256, 136, 64, 64),
    "m14": _Algorithm(pb.ALGORITHM_M14, 136, 64, 64),
    "turboshake128": _Algorithm(pb.ALGORITHM_TURBOSHAKE128, 168, 32, 0),
    "turboshake256": _Algorithm(pb.ALGORITHM_TURBOSHAKE256, 136, 64, 0),
    "md5": _Algorithm(pb.ALGORITHM_MD5, 64, 16, 0, True),
    "sha1": _Algorithm(pb.ALGORITHM_SHA1, 64, 20, 0, True),
    "sha256": _Algorithm(pb.ALGORITHM_SHA256, 64, 32, 0, True),
    "sha512": _Algorithm(pb.ALGORITHM_SHA512, 128, 64, 0, True),
    "sha3-256": _Algorithm(pb.ALGORITHM_SHA3_256, 136, 32, 0, True),
}


class Function:
    """Checked here too, so that a mistake shows where it is made and not later in some lazy pipeline."""

    def __init__(self, **options: Unpack[FunctionOptions]) -> None:
        check_names(options, FunctionOptions)
        self.name = options.get("algorithm", "kt128").lower()
        if self.name not in _ALGORITHMS:
            raise InvalidArgumentError(f"there is no algorithm {self.name!r}; there are {', '.join(_ALGORITHMS)}")
        self.id, self.rate, default_length, self.cv_size, is_fixed = _ALGORITHMS[self.name]
        length, customization = options.get("length"), options.get("customization", b"")
        self.length = default_length if length is None else operator.index(length)
        self.customization = (
            customization.encode() if isinstance(customization, str) else memoryview(customization).tobytes()
        )
        self.domain = options.get("domain")

        if self.length < 1:
            raise InvalidArgumentError("the length must be at least 1 byte")
        if is_fixed and self.length != default_length:
            raise InvalidArgumentError(f"{self.name} has only one length, of {default_length} bytes")
        if self.length > MAX_OUTPUT:
            raise LimitError(f"over the limit of {MAX_OUTPUT} bytes of output")
        if len(self.customization) > MAX_CUSTOMIZATION:
            raise LimitError(f"over the limit of {MAX_CUSTOMIZATION} bytes of customization")
        if self.customization and not self.cv_size:
            raise InvalidArgumentError(f"{self.name} takes no customization")
        if self.domain is not None and (self.cv_size or is_fixed):
            raise InvalidArgumentError(f"{self.name} takes no domain byte")
        if self.domain is not None and not 0x01 <= self.domain <= 0x7F:
            raise InvalidArgumentError(f"{self.name} takes a domain byte from 0x01 to 0x7F")

    def message(self) -> pb.Function:
        return pb.Function(
            algorithm=self.id, output_bytes=self.length, customization=self.customization, domain=self.domain
        )

    def require_tree(self, instead: str) -> None:
        if not self.cv_size:
            raise InvalidArgumentError(f"{self.name} has no leaves to hash apart; use {instead}")
