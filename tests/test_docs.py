"""The examples in the manual's pages run, a page at a time and in order.

- `python` blocks share their variables, and `sh` blocks must succeed.
- In a `console` block each `$ ` line runs and must print what follows it; `...` matches anything.
- `<!-- file: NAME -->` above a block writes it to a file, and `<!-- not run: WHY -->` skips it.
- A page starts in a folder that has `examples/`, `model.mlir`, `model.tosa` and `x.npy`.
"""

import doctest
import re
import shutil
import subprocess
import textwrap

import pytest
from support.commands import ROOT, command, place_samples, user_environment

from tosaspv.cli.frame import COMMANDS

PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(
    r"^(?: *<!-- (?P<marker>file|not run): (?P<argument>[^\n]+?) -->\n+)?"
    r"(?P<indent> *)```(?P<language>\w*)\n(?P<code>.*?)^(?P=indent)```$",
    re.MULTILINE | re.DOTALL,
)


def shell(script):
    return subprocess.run(
        ["bash", "-e", "-o", "pipefail", "-c", script],
        env=user_environment(),
        text=True,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )


def run_console(code, place):
    for line, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", code, re.MULTILINE):
        printed = shell(line).stdout
        flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
        assert doctest.OutputChecker().check_output(shown, printed, flags), (
            f"{place}: `{line}` printed\n{printed}"
        )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_examples_run(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    place_samples(tmp_path)
    monkeypatch.chdir(tmp_path)
    text = page.read_text(encoding="utf-8")
    variables = {"__name__": "__main__"}
    for block in BLOCK.finditer(text):
        code = textwrap.dedent(block["code"])
        lines_before = text.count("\n", 0, block.start("code"))
        place = f"{page.name}:{lines_before + 1}"
        if block["marker"] == "file":
            (tmp_path / block["argument"]).write_text(code, encoding="utf-8")
        elif block["marker"] == "not run":
            continue
        elif block["language"] in ("python", "py"):
            exec(compile("\n" * lines_before + code, str(page), "exec"), variables)
        elif block["language"] in ("sh", "bash", "shell"):
            result = shell(code)
            assert result.returncode == 0, f"{place}:\n{result.stdout}"
        elif block["language"] == "console":
            run_console(code, place)


def prose_of(page):
    return BLOCK.sub("", page.read_text(encoding="utf-8"))


def links_of(page):
    """Each link within the project, as a file and an anchor."""
    links = re.findall(r"\]\((?!\w+://)([^)#\s]*)#?([^)\s]*)\)", prose_of(page))
    return [((page.parent / (name or page.name)).resolve(), anchor) for name, anchor in links]


def anchors_of(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_to_files_and_headings(page):
    broken = [
        (file.name, anchor)
        for file, anchor in links_of(page)
        if not file.exists() or (anchor and anchor not in anchors_of(file))
    ]
    assert broken == []


def test_the_readme_lists_every_page():
    readme = ROOT / "README.md"
    rows = "".join(re.findall(r"^\|.*", prose_of(readme), re.MULTILINE))
    others = [page.relative_to(ROOT).as_posix() for page in PAGES if page != readme]
    assert [name for name in others if f"({name})" not in rows] == []


@pytest.mark.parametrize("name", COMMANDS)
def test_every_option_is_documented(name):
    own = {"quantize": "quantizing"}.get(name, name)
    pages = [ROOT / "docs" / "commands.md", *ROOT.glob(f"docs/{own}.md")]
    manual = "".join(page.read_text(encoding="utf-8") for page in pages)
    flags = set(re.findall(r"--[a-z][a-z-]*", command(name, "--help").out))
    assert flags and flags <= set(re.findall(r"--[a-z][a-z-]*", manual))
