"""Builds hosts in ways of a test's own choosing, in its folder."""
import subprocess
from pathlib import Path

from harness import SOURCE, host, program

HOSTS = SOURCE / "tests" / "hosts"
SUPPORT = SOURCE / "tests" / "support"


def tool(name, *arguments):
    """Runs an installed program, which must succeed, and returns its output."""
    return subprocess.run([program(name), *map(str, arguments)], check=True,
                          stdout=subprocess.PIPE, text=True).stdout


def build(source, *options, compiler="gcc", name="host"):
    """Compiles a file of tests/hosts/ with -O2 -g and the options, and returns the program."""
    tool(compiler, "-O2", "-g", "-D_GNU_SOURCE", f"-I{SOURCE}", "-o", name, HOSTS / source,
         *options, host("libhost-support.a"), "-pthread")
    return Path(name).resolve()


def line_in(source, function):
    """The number of the line that has the comment "in FUNCTION"."""
    lines = (HOSTS / source).read_text().splitlines()
    [number] = [number for number, line in enumerate(lines, 1)
                if line.removesuffix(" */").endswith(f" in {function}")]
    return number
