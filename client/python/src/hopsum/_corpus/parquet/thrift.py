"""Thrift's compact protocol, as far as Parquet's footer uses it. Fields that hopsum does not know survive a rewrite."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeAlias

from hopsum._errors import ReadError

# By the fields' numbers.
Struct: TypeAlias = dict[int, Any]

_TRUE, _FALSE, _BYTE, _DOUBLE, _BINARY, _LIST, _STRUCT = 1, 2, 3, 7, 8, 9, 12


class I16(int):
    code = 4


class I32(int):
    code = 5


class I64(int):
    code = 6


class List(list[Any]):
    code = _LIST
    item_code = _STRUCT


@dataclass(frozen=True)
class _Raw:
    """A byte or a double, which is only ever copied."""

    code: int
    content: bytes


_INTEGERS = {kind.code: kind for kind in (I16, I32, I64)}


class Reader:
    def __init__(self, data: bytes) -> None:
        self._data, self._at = data, 0

    def struct(self) -> Struct:
        fields: Struct = {}
        number = 0
        while head := self._byte():
            step, code = divmod(head, 16)
            number = number + step if step else self._signed()
            fields[number] = code == _TRUE if code in (_TRUE, _FALSE) else self._value(code)
        return fields

    def is_at_end(self) -> bool:
        return self._at == len(self._data)

    def rest(self) -> bytes:
        return self.take(len(self._data) - self._at)

    def _value(self, code: int) -> Any:
        if code in _INTEGERS:
            return _INTEGERS[code](self._signed())
        if code == _STRUCT:
            return self.struct()
        if code == _BINARY:
            return self.take(self.unsigned())
        if code != _LIST:
            return _Raw(code, self.take({_TRUE: 1, _FALSE: 1, _BYTE: 1, _DOUBLE: 8}[code]))
        items = List()
        size, items.item_code = divmod(self._byte(), 16)
        items.extend(self._value(items.item_code) for _ in range(size if size < 15 else self.unsigned()))
        return items

    def _byte(self) -> int:
        self._at += 1
        return self._data[self._at - 1]

    def take(self, size: int) -> bytes:
        self._at += size
        if size < 0 or self._at > len(self._data):
            raise IndexError(self._at)
        return self._data[self._at - size : self._at]

    def unsigned(self) -> int:
        number = 0
        for shift in range(0, 70, 7):
            number |= ((byte := self._byte()) & 127) << shift
            if byte < 128:
                return number
        raise ValueError("a number is too long")

    def _signed(self) -> int:
        number = self.unsigned()
        return number >> 1 ^ -(number & 1)


@contextmanager
def damage_to(what: str) -> Iterator[None]:
    """For a block that decodes something and takes it apart, where any field may be absent or of the wrong type."""
    try:
        yield
    except (LookupError, ValueError, TypeError, AttributeError, RecursionError, StopIteration) as error:
        raise ReadError(f"{what} is damaged") from error


def encode(fields: Struct) -> bytes:
    into = bytearray()
    _append(fields, into)
    return bytes(into)


def _code_of(value: Any) -> int:
    if isinstance(value, bool):
        return _TRUE if value else _FALSE
    return _STRUCT if isinstance(value, dict) else _BINARY if isinstance(value, bytes) else int(value.code)


def unsigned(number: int) -> bytes:
    """Seven bits to a byte."""
    encoded = bytearray()
    while number > 127:
        encoded.append(number & 127 | 128)
        number >>= 7
    encoded.append(number)
    return bytes(encoded)


def _append(value: Any, into: bytearray) -> None:
    if isinstance(value, int):
        into += unsigned(value << 1 ^ value >> 63)
    elif isinstance(value, bytes):
        into += unsigned(len(value))
        into += value
    elif isinstance(value, List):
        into.append(min(len(value), 15) << 4 | value.item_code)
        if len(value) >= 15:
            into += unsigned(len(value))
        for item in value:
            _append(item, into)
    elif isinstance(value, dict):
        previous = 0
        for number, field in sorted(value.items()):
            is_near = 0 < number - previous < 16
            into.append((number - previous) * is_near << 4 | _code_of(field))
            if not is_near:
                _append(number, into)
            if not isinstance(field, bool):
                _append(field, into)
            previous = number
        into.append(0)
    else:
        into += value.content
