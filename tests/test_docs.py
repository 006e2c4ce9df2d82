"""Runs every example in the README and docs/. The blocks of one page share a namespace.

A block that names a file, on its fence or in a first-line comment, is written to that file.
"""

import doctest
import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(\w*) ?(\S*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
FLAGS = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE


def run_python(code, namespace, file):
    if code.startswith(">>>"):
        example = doctest.DocTestParser().get_doctest(code, namespace, file.name, None, 0)
        assert not doctest.DocTestRunner(optionflags=FLAGS).run(example, clear_globs=False).failed
        return example.globs
    file.write_text(code, encoding="utf-8")  # eqsat.script reads a function's source
    exec(compile(code, file, "exec"), namespace)
    return namespace


def run_console(transcript):
    """Run the `$ eqsat ...` lines of a transcript, and compare what they print."""
    for command, expected in re.findall(r"^\$ (eqsat .*)\n((?:(?!\$ ).*\n)*)", transcript, re.M):
        words = [sys.executable, "-m", *shlex.split(command, comments=True)]
        done = subprocess.run(words, capture_output=True, text=True, check=False)
        printed = done.stdout + done.stderr
        assert doctest.OutputChecker().check_output(expected, printed, FLAGS), (command, printed)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_on_the_page(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for number, (language, name, code) in enumerate(
        BLOCK.findall(page.read_text(encoding="utf-8"))
    ):
        if language == "python":
            namespace = run_python(code, namespace, tmp_path / f"block{number}.py")
        elif language == "console":
            run_console(code)
        elif named := re.match(r"# (\S+\.\w+)\n", f"# {name}\n" if name else code):
            Path(named[1]).write_text(code, encoding="utf-8")


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    prose = re.sub(r"`[^`]+`", "", BLOCK.sub("", page.read_text(encoding="utf-8")))
    for name, anchor in re.findall(r"\]\((?!http)([\w./-]*)#?([\w-]*)\)", prose):
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not anchor or anchor in anchors_of(target), f"{name}#{anchor}"


def test_demo(capsys):
    runpy.run_path(str(ROOT / "examples" / "demo.py"), run_name="__main__")
    printed = capsys.readouterr().out
    assert "t % 63" in printed
    assert "return np.linalg.solve(" in printed
    assert printed.count("times as fast") == 3
