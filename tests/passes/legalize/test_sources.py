"""`legalize=True`: what producers write, and TOSA 1.0 lacks."""

import ml_dtypes
import numpy as np
import pytest
from support.commands import command, succeeding

import tosaspv
from tosaspv import Session, TosaError, load

NUMBERS = np.random.default_rng(0)
TYPES = {
    "i1": np.bool_,
    "i8": np.int8,
    "i16": np.int16,
    "i32": np.int32,
    "f8E4M3FN": ml_dtypes.float8_e4m3fn,
    "f8E5M2": ml_dtypes.float8_e5m2,
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "f32": np.float32,
}


def type_of(array):
    element = next(name for name, dtype in TYPES.items() if array.dtype == dtype)
    return f"tensor<{''.join(f'{size}x' for size in array.shape)}{element}>"


def source(folder, operation, inputs, result, constants=(), attributes=""):
    """One operation in MLIR. Its operands are the inputs, and then arrays or lists as constants."""
    names = [f"%x{index}" for index in range(len(inputs) + len(constants))]
    types, lines = [type_of(array) for array in inputs], []
    arguments = ", ".join(f"{name}: {type}" for name, type in zip(names, types, strict=False))
    for name, data in zip(names[len(inputs) :], constants, strict=True):
        if isinstance(data, list):
            types.append(f"!tosa.shape<{len(data)}>")
            made = f"tosa.const_shape {{values = dense<{data}> : tensor<{len(data)}xindex>}}"
        else:
            types.append(type_of(data))
            made = f'"tosa.const"() {{values = dense<{data.tolist()}> : {types[-1]}}}'
        lines.append(f"{name} = {made} : () -> {types[-1]}")
    output, body = type_of(result), "\n".join(lines)
    path = folder / "model.mlir"
    path.write_text(f"""func.func @main({arguments}) -> {output} {{
        {body}
        %y = tosa.{operation} {", ".join(names)} {{{attributes}}} : ({", ".join(types)}) -> {output}
        return %y : {output}
    }}""")
    return path


def assert_gives(path, inputs, wanted):
    graph = load(path, legalize=True)
    assert tosaspv.validate(graph).ok
    (found,) = Session(graph, "numpy", fold=False).run(inputs).values()
    assert found.dtype == wanted.dtype
    np.testing.assert_array_equal(found.astype(np.float64), wanted.astype(np.float64))
    return graph


def integers(dtype, *shape):
    return NUMBERS.integers(-100, 100, shape).astype(dtype)


image, a, b = integers("i1", 1, 4, 6, 2), integers("i1", 2, 3, 4), integers("i1", 2, 5, 4)
windows = image.reshape(1, 2, 2, 2, 3, 2)
WINDOW = [2, 3], [2, 3], [0, 0, 0, 0]
ints, flags, places = integers("i4", 2, 5), a > 0, np.int32([[1, 0], [0, 1]])
ties = np.float32([[2, -np.inf, 0, -np.inf], [0, -0.0, 5, 1]])
zero, three = np.int8([0]), np.int8([3])
eighths = (a // 16).astype(ml_dtypes.float8_e4m3fn), (b // 16).astype(ml_dtypes.float8_e5m2)
CASES = {
    "CLAMP of i32": (
        *("clamp", [ints], ints.clip(-9, 40), ()),
        "min_val = -9 : i32, max_val = 40 : i32",
    ),
    "a long CONCAT": ("concat", [ints] * 70, np.tile(ints, 70), (), "axis = 1 : i32"),
    "a CONCAT beyond level none": (
        "concat",
        [ints] * 300,
        np.tile(ints, 300),
        (),
        "axis = 1 : i32",
    ),
    "MAX_POOL2D_ADAPTIVE": ("max_pool2d_adaptive", [image], windows.max((2, 4)), WINDOW),
    "AVG_POOL2D_ADAPTIVE": (
        *("avg_pool2d_adaptive", [image // 12 * 6], np.int8((windows // 12).sum((2, 4)) + 3)),
        *((zero, three, *WINDOW), "acc_type = i32"),
    ),
    "MATMUL_T": ("matmul_t", [a, b], (np.int32(a) - 3) @ b.swapaxes(1, 2), (three, zero)),
    "MATMUL_T by one matrix": ("matmul_t", [a, b[:1]], np.int32(a) @ b[0].T, (zero, zero)),
    "MATMUL_T of mixed floats": (
        *("matmul_t", eighths, np.float32(a // 16) @ np.float32(b // 16).swapaxes(1, 2)),
        [np.zeros(1, each.dtype) for each in eighths],
    ),
    "ROW_GATHER": (
        *("row_gather", [a, places], np.stack([a[0, [1, 2, 0, 1]], a[1, [0, 1, 1, 2]]])),
        [np.int32([2])],
    ),
    "ARGMIN": ("argmin", [ties], np.int32([1, 0]), (), "axis = 1 : i32"),
    "ARGMIN of i32": ("argmin", [ints], np.int32(ints.argmin(1)), (), "axis = 1 : i32"),
    "ARGMAX of i32": ("argmax", [ints], np.int32(ints.argmax(0)), (), "axis = 0 : i32"),
    "GATHER of bool": ("gather", [flags, places], np.take_along_axis(flags, places[..., None], 1)),
    "BITWISE_AND of bool": ("bitwise_and", [flags, a > 50], a > 50),
    "BITWISE_NOT of bool": ("bitwise_not", [flags], ~flags),
    "EQUAL of bool": ("equal", [flags, a > 50], flags == (a > 50)),
    "GREATER of i8": ("greater", [a, a[:1]], a > a[:1]),
    "ADD of i8": ("add", [a, a], a + a),
    "REDUCE_SUM of i8": (
        *("reduce_sum", [a // 4], np.int8((a // 4).sum(2, keepdims=True)), ()),
        "axis = 2 : i32",
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_the_refusal_names_the_option_which_gives_the_exact_result(name, tmp_path):
    operation, inputs, wanted, *others = CASES[name]
    path = source(tmp_path, operation, inputs, wanted, *others)
    with pytest.raises(TosaError, match="--legalize"):
        load(path)
    assert not tosaspv.validate(path).ok
    graph = assert_gives(path, inputs, wanted)
    assert graph.origin.notes[0].startswith(f"legalized 1 {operation.upper()}: ")


@pytest.mark.parametrize("first", TYPES)
def test_every_pair_of_types_can_be_cast(first, tmp_path):
    values = np.float32([0, -0.0, 1, -1, 0.25, 3.5, -20, 104]).astype(TYPES[first])
    for dtype in TYPES.values():
        exact = values.astype(np.float64)
        wanted = (np.rint(exact) if np.dtype(dtype).kind == "i" else exact).astype(dtype)
        assert_gives(source(tmp_path, "cast", [values], wanted), [values], wanted)


def test_it_holds_for_other_input_shapes(tmp_path):
    path = source(tmp_path, "cast", [flags], np.float32(flags))
    path.write_text(path.read_text().replace("<2x", "<?x"))
    (found,) = Session(load(path, legalize=True), "numpy").run([flags]).values()
    np.testing.assert_array_equal(found, flags)


@pytest.mark.parametrize(
    ("operation", "inputs", "result"),
    [("exp", [ints], ints), ("add", [a, np.int16(a)], a), ("add", [a, b], a)],
)
def test_a_mistake_is_still_refused_and_the_option_is_not_offered(
    operation, inputs, result, tmp_path
):
    for legalize in (False, True):
        with pytest.raises(tosaspv.GraphError) as raised:
            load(source(tmp_path, operation, inputs, result), legalize=legalize)
        assert "--legalize" not in str(raised.value)


def test_the_command(tmp_path):
    line = [
        "compile",
        source(tmp_path, "cast", [flags], np.float32(flags)),
        "-o",
        tmp_path / "a.spv",
    ]
    assert "--legalize" in command(*line).error
    assert "legalized 1 CAST: operators went from 1 to 2" in succeeding(*line, "--legalize").err
    succeeding(*line, "--legalize", "--profiles", "fp")


def test_rows_that_a_dilated_window_leaves_over_are_dropped(tmp_path):
    image = NUMBERS.integers(-9, 9, (1, 8, 1, 1)).astype(np.float32)
    expected = image[:, 0:5:2] + 10 * image[:, 2:7:2]
    zero = np.float32([0])
    constants = np.float32([1, 10]).reshape(1, 2, 1, 1), zero, zero, zero
    window = "pad = array<i64: 0, 0, 0, 0>, stride = array<i64: 2, 1>, dilation = array<i64: 2, 1>"
    path = source(tmp_path, "conv2d", [image], expected, constants, f"{window}, acc_type = f32")
    [found] = Session(load(path, legalize=True), "numpy").run(image).values()
    np.testing.assert_array_equal(found, expected)
