"""Write the C structures of `program/tables.py`, and the functions that read them from a file."""

import textwrap
from pathlib import Path

from tosaspv.program import tables
from tosaspv.program.plan import PUSH_CONSTANT_BYTES, Kind
from tosaspv.program.program_file import MAGIC
from tosaspv.program.table_fields import Form, c_name, fields_of, records, tables_version

C = Path(__file__).parents[1] / "src" / "tosaspv" / "native" / "c"
NOTICE = "tools/generate_program_tables.py writes this from program/tables.py."


def comment(text):
    return textwrap.fill(" ".join(f"/* {text} */".split()), 100, subsequent_indent="   ") + "\n"


def element_type(field):
    return "const char *" if field.c_type == "char *" else f"{field.c_type} "


def members(field):
    if field.form is Form.LIST:
        yield f"uint32_t {field.counter}"
    if field.form is Form.ONE:
        yield f"{element_type(field)}{field.name}"
    elif field.c_type == "char *":
        yield f"const char *const *{field.name}"
    else:
        yield f"const {field.c_type} *{field.name}"


def structure(record):
    body = "".join(f"    {each};\n" for field in fields_of(record) for each in members(field))
    name = c_name(record)
    return f"{comment(record.__doc__)}typedef struct {name} {{\n{body}}} {name};\n"


def structures():
    kinds = "".join(f"    TOSASPV_{kind.name} = {kind.value},\n" for kind in Kind)
    values = (
        f"X({home}, {name})" for home, names in tables.DEVICE_VALUES.items() for name in names
    )
    version = tables_version()
    parts = [
        comment(f"The tables of a model. Applications need only tosaspv.h. {NOTICE}"),
        '#ifndef TOSASPV_TABLES_H\n#define TOSASPV_TABLES_H\n\n#include "tosaspv.h"\n',
        comment("Models that are linked together share a runtime, and so must share its version.")
        + f"#define TOSASPV_TABLES_VERSION 0x{version.replace('.', '')}\n"
        f'#define TOSASPV_TABLES_VERSION_NAME "{version}"\n'
        f'#define TOSASPV_FILE_MAGIC "{MAGIC[:-1].decode()}"\n',
        f"enum {{ TOSASPV_PUSH_CONSTANT_BYTES = {PUSH_CONSTANT_BYTES}, "
        "TOSASPV_MOST_BINDINGS = 64 };\n",
        f"typedef enum tosaspv_kind {{\n{kinds}    TOSASPV_KIND_COUNT = {len(Kind)}\n"
        "} tosaspv_kind;\n",
        " \\\n    ".join(["#define TOSASPV_DEVICE_VALUES(X)", *values]) + "\n",
        *(structure(record) for record in records() if record not in tables.PUBLIC),
        "#endif\n",
    ]
    return "\n".join(parts)


def reading(field):
    function = "read_" + field.c_type.replace("char *", "text").removeprefix("tosaspv_")
    if field.form is Form.LIST:
        where = f"made->{field.counter}, made->{field.name}"
        return f"READ_LIST({element_type(field).strip()}, {function}, {where})"
    if field.form is Form.POINTER:
        return f"READ_POINTER({field.c_type}, {function}, made->{field.name})"
    return f"{function}(from, &made->{field.name})"


def reader(record):
    name = c_name(record)
    body = "".join(f"    {reading(field)};\n" for field in fields_of(record))
    signature = f"read_{name.removeprefix('tosaspv_')}(reader *from, {name} *made)"
    return f"static void {signature} {{\n{body}}}\n"


def readers():
    parts = [
        comment(f"Reading each table from a program file. {NOTICE}"),
        "#ifndef TOSASPV_TABLE_READERS_H\n#define TOSASPV_TABLE_READERS_H\n",
        '#include "reader.h"\n',
        *map(reader, records()),
        "#endif\n",
    ]
    return "\n".join(parts)


def files():
    return {C / "include/tosaspv_tables.h": structures(), C / "runtime/table_readers.h": readers()}


if __name__ == "__main__":
    for path, text in files().items():
        path.write_text(text, encoding="utf-8")
