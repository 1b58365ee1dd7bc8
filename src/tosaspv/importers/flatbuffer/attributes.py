"""An operator's attribute table, read by the kinds in the operator's declaration."""

from typing import Any

from tosaspv.importers.building import stored_attributes
from tosaspv.importers.stored_bytes import Storage
from tosaspv.ir import DType, Location, UnsupportedError
from tosaspv.ops.parameters import Kind, Parameter
from tosaspv.ops.tosa_1_1 import unsigned_cast
from tosaspv.serializer.tosa_schema import CHOICES, OPERATOR_NAMES, OperatorField, attribute_fields
from tosaspv.support.flatbuffer_tables import Damage, Table


def attributes_of(name: str, operator: Table, dtype: DType, location: Location) -> dict[str, Any]:
    """`dtype` is the element type of the first operand, in which CLAMP stores its bounds."""
    table = operator.table(OperatorField.ATTRIBUTE)
    fields = attribute_fields(stored_attributes(name))
    is_cast = name in ("CAST", unsigned_cast.name)
    owner = OPERATOR_NAMES.get(operator.byte(OperatorField.ATTRIBUTE_TYPE))
    is_own = table is not None and owner == ("CAST" if is_cast else name)
    # Writers are careless about the type of an empty table.
    if not is_own and (fields or (table and table.field_count())):
        raise Damage(f"{location.place} is {name}, but does not have that operator's attributes")
    if table is None:
        return {}
    if table.field_count() > len(fields) + is_cast:
        raise UnsupportedError(
            f"{location}: {name} has an attribute that TOSA 1.0 lacks, "
            f"in field {table.field_count() - 1} of its table"
        )
    return {
        parameter.name: _attribute(table, field, parameter, dtype, location)
        for field, parameter in enumerate(fields)
    }


def custom_attributes(operator: Table, location: Location) -> tuple[str, str, bytes]:
    """A CUSTOM's name, its domain and its implementation's attributes."""
    if (table := operator.table(OperatorField.ATTRIBUTE)) is None:
        raise Damage(f"{location.place} is CUSTOM, but has no attributes")
    return table.string(0), table.string(1), bytes(table.bytes(2))


def _attribute(
    table: Table, field: int, parameter: Parameter, dtype: DType, location: Location
) -> object:
    match parameter.kind:
        case Kind.INT:
            return table.int32(field)
        case Kind.INTS:
            return table.int32s(field)
        case Kind.BOOL:
            return bool(table.byte(field))
        case Kind.SCALAR:
            data, storage = table.bytes(field), Storage.of(dtype)
            if len(data) < storage.packed_bytes:
                raise Damage(f"{parameter.name} of {location.place} is too short to be {dtype}")
            element = storage.unpack(data)
            # What follows is padding, or else the sign of a wider integer.
            fillers = b"\0\xff" if dtype.is_integer and element < 0 else b"\0"
            if bytes(data[storage.packed_bytes :]).strip(fillers):
                raise Damage(f"{parameter.name} of {location.place} is too long to be {dtype}")
            return float(element) if dtype.is_float else int(element)
    code = table.int32(field)
    if code not in CHOICES[parameter.kind]:
        raise Damage(f"{parameter.name} of {location.place} has the unknown value {code}")
    return CHOICES[parameter.kind][code]
