import numpy as np
import pytest

from tosaspv import UnsupportedError, ops
from tosaspv.codegen import lower


def test_more_workgroups_than_an_axis_allows(draft, any_device):
    x = draft.input((1, 30, 31, 8), "i8")
    results = [
        ops.conv2d(x, draft.const((8, 1, 1, 8), "i8")),
        ops.max_pool2d(x, (2, 2)),
        ops.reduce_max(ops.reshape(x, (93, 80)), 1),
        ops.cast(x, "i32"),
    ]
    plan = draft.check(results, any_device.masked(max_workgroup_count=13))
    assert max(max(dispatch.workgroups) for dispatch in plan.dispatches) <= 13
    assert any(dispatch.workgroups[1] > 1 for dispatch in plan.dispatches)


def test_a_tensor_larger_than_a_binding(draft, device):
    x = draft.input((1, 16, 16, 8), "f32")
    y = ops.transpose(ops.conv2d(x, draft.const((8, 1, 1, 8), "f32")), (0, 3, 1, 2))
    small = device.masked(max_binding_bytes=4096)
    bound = [a for d in draft.check(y, small).dispatches for a in d.arguments if not a.by_address]
    assert all(argument.region.size <= 4096 for argument in bound)
    with pytest.raises(UnsupportedError, match=r"8,192 bytes.*bufferDeviceAddress"):
        lower(draft.graph(y), small.masked(buffer_addresses=False).profile)


def test_a_tensor_larger_than_this_devices_own_binding(draft, device):
    count = min(device.profile.max_binding_bytes, 2**27) // 4 + 1000
    x = draft.given(np.arange(count, dtype=np.int32))
    draft.check(ops.slice(ops.reverse(x, 0), (0,), (2000,)), device)


def test_a_tensor_larger_than_any_buffer_is_refused(draft, device):
    y = ops.abs(draft.input((4096,), "f32"))
    with pytest.raises(UnsupportedError, match="largest buffer"):
        lower(draft.graph(y), device.masked(max_buffer_bytes=8192).profile)


def test_reductions_of_millions(draft, any_device):
    data = draft.data((5_000_003,), "i8")
    data[data == 127] = 0
    data[[4_999_999, 5_000_001]] = 127
    x = draft.given(data)
    draft.check([ops.reduce_sum(ops.cast(x, "i32"), 0), ops.argmax(x, 0)], any_device)


def test_loops_of_more_than_65535_turns(draft, device):
    image = draft.input((1, 300, 301, 1), "i8")
    a, b = draft.input((1, 1, 300_000), "i16"), draft.input((1, 300_000, 1), "i16")
    draft.check([ops.avg_pool2d(image, kernel=(300, 300)), ops.matmul(a, b)], device)


def test_a_long_fft(draft, device):
    signal = draft.data((1, 2, 8192), "f32")
    _, parts = draft.run(ops.rfft2d(draft.given(signal)), device)
    # The specification's bound for a sum of this length is far looser.
    np.testing.assert_allclose(
        parts[0] + 1j * parts[1], np.fft.rfft2(signal.astype(float)), atol=1e-3
    )


def test_indices_out_of_range_touch_no_other_memory(draft, device):
    values, updates = draft.input((1, 4, 3), "i8"), draft.input((1, 2, 3), "i8")
    indices = draft.given(np.int32([[-(2**31), 2**30]]))
    outputs = [ops.gather(values, indices), ops.scatter(values, indices, updates)]
    _, (gathered, scattered) = draft.run(outputs, device)
    np.testing.assert_array_equal(gathered, draft.arrays[values][:, [0, 3]])
    np.testing.assert_array_equal(scattered[:, [0, 3]], draft.arrays[updates])
