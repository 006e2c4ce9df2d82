import os
import shlex
import subprocess
import sys

import pytest

import eqsat
from eqsat.cli.main import COMMANDS, build_parser, main


def output_before_exit(words, capsys):
    with pytest.raises(SystemExit, match=r"^0$"):
        main(words)
    return capsys.readouterr().out


def test_version(capsys):
    assert output_before_exit(["--version"], capsys) == f"eqsat {eqsat.__version__}\n"


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_examples_that_the_command_accepts(command, capsys):
    examples = output_before_exit([command, "--help"], capsys).partition("examples:\n")[2]
    parsed = [build_parser().parse_args(shlex.split(line)[1:]) for line in examples.splitlines()]
    assert {args.command for args in parsed} == {command}


def test_an_option_cannot_be_abbreviated():
    with pytest.raises(SystemExit, match=r"^2$"):
        main(["simplify", "x", "--fast"])


def test_a_closed_pipe_ends_it_quietly():
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "eqsat", "simplify", "x"]
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


def test_a_name_that_the_terminal_cannot_show_is_escaped(capsys):
    sys.stdout.reconfigure(encoding="ascii")
    assert main(["simplify", "é + 0"]) == 0
    assert capsys.readouterr().out == "\\xe9\n"
