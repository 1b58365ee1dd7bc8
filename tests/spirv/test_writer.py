from tosaspv.spirv import (
    Capability,
    ExecutionMode,
    ExecutionModel,
    Glsl,
    LoopControl,
    ModuleWriter,
    Op,
    StorageClass,
)


def counting_kernel(version=(1, 3)):
    module = ModuleWriter(version)
    module.require(Capability.Shader, Capability.DotProduct)
    function, entry = module.begin_function()
    uint, half = module.int_type(), module.float_type(16)
    header, body, end = module.new_id(), module.new_id(), module.new_id()
    module.do(Op.Branch, header)
    module.do(Op.Label, header)
    counter, place = module.open_phi(uint)
    more = module.compute(Op.ULessThan, module.bool_type(), counter, module.uint(4))
    module.do(Op.LoopMerge, end, body, LoopControl.None_)
    module.do(Op.BranchConditional, more, body, end)
    module.do(Op.Label, body)
    following = module.compute(Op.IAdd, uint, counter, module.uint(1))
    root = module.glsl(Glsl.Sqrt, half, module.scalar(half, 2.0))
    module.do(Op.Store, module.variable(StorageClass.Function, half), root)
    module.do(Op.Branch, header)
    module.close_phi(place, [(module.uint(0), entry), (following, body)])
    module.do(Op.Label, end)
    for bits in (8, 16, 32, 64):
        for signed in (False, True):
            module.scalar(module.int_type(bits, signed), -2)
    module.end_function()
    module.entry_point(ExecutionModel.GLCompute, function, "main", [])
    module.execution_modes.add(Op.ExecutionMode, function, ExecutionMode.LocalSize, 1, 1, 1)
    return module.to_bytes()
