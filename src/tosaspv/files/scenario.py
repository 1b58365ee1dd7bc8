"""The JSON with which Arm's scenario runner runs a VGF on a device."""

import json

from tosaspv.ir import Graph, Value
from tosaspv.serializer.encoding import encoded_type
from tosaspv.serializer.vgf.layout import FORMATS


def scenario_for(graph: Graph, vgf_name: str) -> str:
    """It reads `input_N.npy` and writes `output_N.npy`, in the folder that it and the VGF share."""
    tensors = [
        *(_tensor(f"input_{n}", x, "src", "readonly") for n, x in enumerate(graph.inputs)),
        *(
            _tensor(f"output_{n}", value, "dst", "writeonly")
            for n, value in enumerate(graph.outputs.values())
        ),
    ]
    bindings = [
        {"set": 0, "id": binding, "resource_ref": tensor["uid"]}
        for binding, tensor in enumerate(tensors)
    ]
    scenario = {
        "resources": [
            {"graph": {"uid": "graph", "src": vgf_name}},
            *({"tensor": tensor} for tensor in tensors),
        ],
        "commands": [{"dispatch_graph": {"graph_ref": "graph", "bindings": bindings}}],
    }
    return json.dumps(scenario, indent=2) + "\n"


def _tensor(name: str, value: Value, direction: str, access: str) -> dict[str, object]:
    dtype, shape = encoded_type(value.type)
    return {
        "uid": name,
        direction: f"{name}.npy",
        "dims": shape,
        "format": FORMATS[dtype].name,
        "shader_access": access,
    }
