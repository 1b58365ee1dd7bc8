"""List every fault that spirv-val and the TOSA checker find, and what the model needs."""

import argparse
import json

import tosaspv
from tosaspv.cli import options, terminal


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_model(parser)
    parser.add_argument("--json", action="store_true", help="print the report as JSON")
    options.add_target(parser)


def execute(arguments: argparse.Namespace) -> int:
    target, shapes = options.target(arguments), options.input_shapes(arguments)
    with terminal.working(f"checking {arguments.model.name}"):
        report = tosaspv.validate(arguments.model, target, shapes)
    print(json.dumps(report.to_json(), indent=2) if arguments.json else report)
    return 0 if report.ok else 1
