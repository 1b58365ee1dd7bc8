"""List every fault that spirv-val and the TOSA checker find, and what the model needs."""

import argparse
import json

import tosaspv
from tosaspv.api.spirv_verdict import SpirvVal
from tosaspv.api.validation_report import Validation
from tosaspv.cli import options, terminal
from tosaspv.ir import Fault, TosaError


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_model(parser)
    parser.add_argument("--json", action="store_true", help="print the report as JSON")
    options.add_target(parser)
    options.add_device(parser)


def execute(arguments: argparse.Namespace) -> int:
    target, shapes = options.target(arguments), options.input_shapes(arguments)
    try:
        with terminal.working(f"checking {arguments.model.name}"):
            report = tosaspv.validate(
                arguments.model,
                target,
                shapes,
                legalize=arguments.legalize,
                inputs=arguments.cut_input,
                outputs=arguments.cut_output,
                signature=arguments.signature,
                constants=dict(arguments.constant) or None,
            )
    except TosaError as error:
        if not arguments.json:
            raise
        report = Validation(
            (Fault("unreadable", str(error)),), (), SpirvVal("not run", "there is no model")
        )
    print(json.dumps(report.to_json(), indent=2) if arguments.json else report)
    return 0 if report.ok else 1
