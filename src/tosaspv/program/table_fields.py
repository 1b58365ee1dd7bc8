"""The records of `tables` as C sees them, for whatever writes or reads them."""

import enum
import functools
import re
import zlib
from collections.abc import Sequence
from types import UnionType
from typing import Annotated, Any, NamedTuple, get_args, get_origin

from tosaspv.program import tables

_C_TYPES = {bool: "bool", float: "double", str: "char *"}


class Form(enum.Enum):
    ONE = enum.auto()
    LIST = enum.auto()
    POINTER = enum.auto()
    """To one record, or NULL."""


class Field(NamedTuple):
    name: str
    form: Form
    c_type: str
    """Of an element."""
    record: type | None
    """The element's, unless that is a number or a string."""
    counter: str
    """The member before a list, which has its length."""


def c_name(record: type) -> str:
    return "tosaspv" + re.sub("([A-Z])", r"_\1", record.__name__).lower()


@functools.cache
def fields_of(record: Any) -> tuple[Field, ...]:
    return tuple(_field(name, hint) for name, hint in record.__annotations__.items())


def _field(name: str, hint: Any) -> Field:
    form, counter = Form.ONE, f"{name.removesuffix('s')}_count"
    if get_origin(hint) is Annotated and get_origin(get_args(hint)[0]) is Sequence:
        hint, counter = get_args(hint)
    if get_origin(hint) in (Sequence, UnionType):
        form = Form.LIST if get_origin(hint) is Sequence else Form.POINTER
        hint = get_args(hint)[0]
    c_type = get_args(hint)[1] if get_origin(hint) is Annotated else _C_TYPES.get(hint)
    return Field(name, form, c_type or c_name(hint), None if c_type else hint, counter)


def records() -> list[type]:
    """Each after those that it holds."""
    classes = (each for each in vars(tables).values() if isinstance(each, type))
    return [each for each in classes if each.__module__ == tables.__name__]


@functools.cache
def tables_version() -> str:
    """Tables of any other version are refused."""
    forms = [
        (c_name(record), [(f.name, f.form.name, f.c_type) for f in fields_of(record)])
        for record in records()
    ]
    return f"{tables.REVISION}.{zlib.crc32(repr((forms, tables.DEVICE_VALUES)).encode()):08x}"
