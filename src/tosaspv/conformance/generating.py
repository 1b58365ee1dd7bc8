"""Small cases from Arm's generator, with results from Arm's reference model.

The generator lists thousands of candidates for an operator. This takes a seeded sample that spreads
over the type rows and kinds of data, or over the kinds of error.
"""

import functools
import itertools
import logging
import random
import tempfile
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from tosaspv.api.loading import load
from tosaspv.conformance import arm_tools
from tosaspv.conformance.cases import read_case
from tosaspv.conformance.graphs.as_cases import Draw, write_graph
from tosaspv.conformance.workers import Lost, run_isolated
from tosaspv.ir import DType, FileError, ToolError, TosaError
from tosaspv.ops.checker import check
from tosaspv.ops.declaration import OPERATORS
from tosaspv.ops.target import Target

GENERATED_OPERATORS = tuple(sorted([*OPERATORS, "CONST"]))

_ALL_OF_TOSA = Target()
_DTYPES = [dtype.name.lower() for dtype in DType if dtype not in (DType.INT64, DType.SHAPE)]
_OPTIONS = """--tosa-version 1.0.2 --tensor-dim-range 2,7 --fp-values-range=-12,12
    --conv-kernel 3,2 2,1,3 --max-conv-stride 2 --max-conv-dilation 2 --max-conv-padding 1
    --max-pooling-kernel 3 --max-pooling-stride 2 --max-pooling-padding 1
    --max-batch-size 4 --max-resize-output-dim 32 --num-rand-permutations 2"""

# A float dot product is judged statistically, so the generator wants 1,000 results or more.
_IMAGE = [[2, 17, 16, 5]]
_SIGNALS = [[3, 16, 64], [4, 128, 2]]
_SHAPES = {
    "AVG_POOL2D": _IMAGE,
    "CONV2D": _IMAGE,
    "CONV3D": [[2, 6, 9, 10, 3]],
    "DEPTHWISE_CONV2D": _IMAGE,
    "FFT2D": _SIGNALS,
    "MATMUL": [[3, 180, 13]],
    "MAX_POOL2D": _IMAGE,
    "REDUCE_SUM": [[1030, 7], [3, 19, 18, 4]],
    "RFFT2D": _SIGNALS,
    "TRANSPOSE_CONV2D": _IMAGE,
}
_ANY_RANK = [0, 1, 2, 3, 4, 5, 6]
_RANKS = {"PAD": [1, 2], "TRANSPOSE": [1, 2, 3, 4]}  # Their candidates multiply with the rank.


class Batch(NamedTuple):
    """Up to `most` valid cases of one operator, and as many invalid ones."""

    folder: Path
    operator: str
    most: int
    seed: int
    target: Target


def generate(
    folder: Path,
    operators: Iterable[str],
    count: int,
    seed: int,
    workers: int,
    timeout: float,
    target: Target = _ALL_OF_TOSA,
) -> Iterator[int]:
    """Write `folder/{positive,negative}/OPERATOR/NAME`, and yield each operator's case count."""
    arm_tools.tools_folder("generating cases")
    _require_empty(folder)
    batches = [Batch(folder, operator, count, seed, target) for operator in operators]
    for batch, written in run_isolated(write_batch, batches, workers, timeout):
        if isinstance(written, Lost):
            raise ToolError(f"cannot generate cases of {batch.operator}: {written.reason}")
        if not written and target == _ALL_OF_TOSA:
            raise ToolError(f"Arm's generator made no usable case of {batch.operator}")
        yield written


def generate_graphs(
    folder: Path, count: int, seed: int, workers: int, timeout: float, target: Target
) -> Iterator[int]:
    """Write `folder/graphs/NAME`, and yield 1 for each."""
    _require_empty(folder)
    draws = [Draw(folder, seed, number, target) for number in range(count)]
    for draw, written in run_isolated(write_graph, draws, workers, timeout):
        if isinstance(written, Lost):
            raise ToolError(f"cannot generate graph {draw.number}: {written.reason}")
        yield written


def _require_empty(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise FileError(f"{folder} must be a new or empty folder, to generate cases in")
    folder.mkdir(parents=True, exist_ok=True)


def write_batch(batch: Batch) -> int:
    generator = _generator(batch.seed, batch.target)
    written = 0
    # A case is moved into place once it is whole.
    with tempfile.TemporaryDirectory(prefix=".draft-", dir=batch.folder) as drafts:
        generator.basePath = drafts
        for kind in ("positive", "negative"):
            rng = random.Random(f"{batch.seed} {batch.operator} {kind}")
            tests = _spread(_candidates(generator, batch, kind), rng)
            drafted = (_draft(generator, test) for test in tests)
            usable = (draft for draft in drafted if draft and _fits(draft, batch.target))
            for draft in itertools.islice(usable, batch.most):
                destination = batch.folder / kind / batch.operator.lower() / draft.name
                destination.parent.mkdir(parents=True, exist_ok=True)
                draft.rename(destination)
                written += 1
    return written


@functools.cache
def _generator(seed: int, target: Target) -> Any:
    from semver import Version  # A dependency of tosa-tools.
    from tosa_tools.generator import tosa_verif_build_tests as arm

    words = [*_OPTIONS.split(), "--seed", str(seed)]
    words += ["--generate-lib-path", str(arm_tools.data_library()), "--target-dtype", *_DTYPES]
    words += ["--profile", *_arms_names(target.profiles)]
    words += ["--extension", *(_arms_names(target.extensions) or ["none"])]
    logging.getLogger("tosa_verif_build_tests").disabled = True  # It logs each test that it drops.
    options = arm.parseArgs(words)
    return arm.TosaTestGen(options, Version.parse(options.tosa_version_str))


def _arms_names(features: Iterable[str]) -> list[str]:
    return [f"tosa-{name.lower()}" for name in features]


def _candidates(generator: Any, batch: Batch, kind: str) -> list[Any]:
    from tosa_tools.generator.tosa_test_select import TosaTestSelect

    operator, target = batch.operator, batch.target
    features = _arms_names(target.profiles), _arms_names(target.extensions)
    shapes, ranks = None, None
    if kind == "positive":
        shapes = _SHAPES.get(operator)
        ranks = [rank for rank in _RANKS.get(operator, _ANY_RANK) if rank <= target.max_rank]
        if shapes and not (shapes := [each for each in shapes if len(each) <= target.max_rank]):
            return []
    dtypes = generator.args.target_dtypes
    if operator in ("GATHER", "SCATTER"):  # The generator allows bool, which came after TOSA 1.0.
        dtypes = [dtype for dtype in dtypes if dtype.name != "BOOL"]
    tests = {}
    for variant in generator.TOSA_OP_LIST:
        if generator.getOperatorNameStr(variant) == operator.lower():
            for test in generator.genOpTestList(variant, shapes, ranks, dtypes, kind):
                if TosaTestSelect(test).isSupported(*features):
                    tests[test.name()] = test
    return [tests[name] for name in sorted(tests)]


def _spread(tests: Sequence[Any], rng: random.Random) -> Iterator[Any]:
    """Shuffled, but with one test of each group before a second of any."""
    groups = defaultdict(list)
    for test in rng.sample(tests, len(tests)):
        groups[_group_of(test)].append(test)
    ordered = rng.sample(list(groups.values()), len(groups))
    for each_group in itertools.zip_longest(*ordered):
        yield from (test for test in each_group if test is not None)


def _group_of(test: Any) -> Hashable:
    if test.errorName:
        return str(test.errorName)
    choices = (
        test.argsDict.get(key) for key in ("acc_type", "out_type", "output_dtype", "td_type")
    )
    return str((test.dtypeOrListOnCreation, *choices))


def _fits(folder: Path, target: Target) -> bool:
    """Only the target's limits are looked at: a case that tosaspv gets wrong must stay."""
    case = read_case(folder)
    if case.lacking(target) or not case.is_valid:
        return not case.lacking(target)
    try:
        return not check(load(folder / case.graph_file), target).faults
    except TosaError:
        return True


def _draft(generator: Any, test: Any) -> Path | None:
    """The test's folder, unless the reference model disagrees on whether it is valid."""
    try:
        if not generator.serializeTest(test):
            return None
    except OSError:
        raise
    except Exception:  # It lists some tests that it cannot build, such as a CONCAT of nothing.
        return None
    folder = Path(generator.basePath, generator.testPath)
    status = arm_tools.run_reference_model(folder).returncode
    return folder if status == (arm_tools.REFUSED if test.errorName else 0) else None
