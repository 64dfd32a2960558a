"""scripts/check-layers finds each kind of fault, in a small made-up tree."""
import json
from pathlib import Path

import pytest

from building import tool
from harness import SOURCE, run

ROWS = ["preload/", "collector/", "tests/",  # an overview, whose order means nothing
        "collector/common/", "collector/", "preload/arch/", "preload/base/", "preload/wrap/",
        "preload/startup.c", "preload/release_stack/", "report/model/", "report/main.c"]

SOUND_TREE = {
    "collector/common/text.h": "",
    "collector/table.h": '#include "collector/common/text.h"',
    "preload/arch/x86_64/arch.h": '/* x86_64 */ __asm__("");',
    "preload/base/os.h": '#include <stddef.h>\n#include "collector/table.h"\nvoid os(void);',
    "preload/base/os.c": '#include "preload/base/os.h"\nvoid os(void) {}',
    "preload/base/deep/clock.h": '#include "arch.h"\nvoid tick(void) __asm__("tock");',
    "preload/wrap/wrap.h": '#include "preload/base/os.h"',
    "preload/wrap/wrap.c": '#include "wrap.h"\nvoid wrap(void) { os(); }',
    "preload/wrap/alias.h": '#define ALIAS(name) __asm__(".globl " #name)',
    "preload/startup.h": '#include "preload/wrap/wrap.h"',
    "preload/startup.c": '#include "preload/startup.h"\nvoid model(void) {}',
    "preload/release_stack/stack.h": '#include "preload/startup.h" /* the release stack */',
    "report/model/model.h": '#include "collector/table.h"\nvoid model(void); /* x86_64 */',
    "report/model/model.c": "void model(void) {}",
    "report/main.c": '#include "report/model/model.h"\nint main(void) { model(); }',
    "tests/help.h": "",
}


def check(additions, rows=ROWS, built=False):
    """Checks the sound tree with lines added to some files, and returns what was found."""
    table = "".join(f"| `{row}` | its job |\n" for row in rows)
    page = f"# Development\n\n## Layout\n\n{table}\n## Tests\n\n| `preload/other/` | no layer |\n"
    files = {"docs/development.md": page, **SOUND_TREE}
    for name in {*files, *additions}:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(f"{files.get(name, '')}\n{additions.get(name, '')}\n")
    if built:
        compile_tree()
    result = run([SOURCE / "scripts/check-layers", ".", *(["build"] if built else [])])
    assert (result.status, result.stderr) == (1 if result.stdout else 0, "")
    return result.stdout


def compile_tree():
    entries = []
    for source in list(Path().rglob("*.c")):
        output = Path("build", f"{source}.o")
        output.parent.mkdir(parents=True, exist_ok=True)
        tool("gcc", "-I.", "-c", source, "-o", output)
        entries.append({"directory": str(Path.cwd()), "file": str(source.resolve()),
                        "command": f"gcc -o {output} -c {source}"})
    Path("build/compile_commands.json").write_text(json.dumps(entries))


def test_a_sound_tree_passes():
    assert check({}, built=True) == ""


@pytest.mark.parametrize("file, included, complaint", [
    ("preload/base/new.c", '"preload/wrap/wrap.h"', "preload/wrap/ is a later layer"),
    ("preload/base/new.c", "<preload/wrap/wrap.h>", "preload/wrap/ is a later layer"),
    ("preload/base/new.c", '"../wrap/wrap.h"', "preload/wrap/ is a later layer"),
    ("preload/base/new.c", '"wrap.h"', "preload/wrap/ is a later layer"),
    ("preload/base/deep/new.c", '"preload/wrap/wrap.h"', "later layer than preload/base/"),
    ("preload/wrap/new.c", '"preload/startup.h"', "preload/startup.c is a later layer"),
    ("collector/common/new.c", '"collector/table.h"', "collector/ is a later layer"),
    ("collector/new.c", '"preload/base/os.h"', "collector/ may not use preload/"),
    ("preload/base/new.c", '"report/model/model.h"', "preload/ may not use report/"),
    ("report/model/new.c", '"preload/base/os.h"', "report/ may not use preload/"),
    ("report/model/new.c", '"tests/help.h"', "report/ may not use tests/"),
])
def test_an_include_against_the_order_fails(file, included, complaint):
    [line] = check({file: f"#include {included}"}).splitlines()
    assert line.startswith(f"{file} includes") and complaint in line


@pytest.mark.parametrize("file", ["preload/other/new.c", "preload/new.c", "report/new/new.h"])
def test_a_file_outside_the_map_fails(file):
    assert check({file: ""}).startswith(f"{file} is in no layer")


def test_a_row_for_a_folder_that_is_gone_fails():
    assert "report/gone/, which doesn't exist" in check({}, [*ROWS, "report/gone/"])


def test_a_circle_through_sources_and_their_headers_fails():
    found = check({"preload/base/os.c": '#include "a.h"', "preload/base/a.h": '#include "b.h"',
                   "preload/base/b.h": "", "preload/base/b.c": '#include "os.h"'})
    title, *steps = found.replace("preload/base/", "").splitlines()
    assert "circle" in title
    assert {step.strip() for step in steps} == {"os.c includes a.h", "a.h includes b.h",
                                                "b.c includes os.h"}


@pytest.mark.parametrize("definer, complaint", [
    ("preload/base/other.c", "circle"),
    ("preload/wrap/other.c", "uses hidden of preload/wrap/other.c, but preload/wrap/ is a later"),
])
def test_what_a_header_hides_is_found_in_the_objects(definer, complaint):
    additions = {"preload/base/os.h": "void hidden(void);",
                 "preload/base/os.c": "void call(void) { hidden(); }",
                 definer: '#include "preload/base/os.h"\nvoid hidden(void) {}'}
    assert check(additions) == ""
    assert complaint in check(additions, built=True)


@pytest.mark.parametrize("text, complaint", [
    ("void release_stack_push(void);", "the release stack"),
    ("#ifdef RELEASE_STACK", "the release stack"),
    ("/* for the release\n * stack */", "the release stack"),
    ("#ifdef __GLIBC__", "glibc"),
    ("/* as musl does */", "musl"),
    ("#ifdef __x86_64__", "a CPU"),
    ("int type = R_X86_64_64;", "a CPU"),
    ('void f(void) { __asm__("pause"); }', "inline assembly"),
    ('    asm("pause");', "inline assembly"),
    ('    if (busy) asm("pause");', "inline assembly"),
    ('#define PAUSE() __asm__("pause")', "inline assembly"),
    ('#define PAUSE (__asm__ volatile("pause"))', "inline assembly"),
])
def test_what_belongs_to_one_folder_fails_elsewhere(text, complaint):
    assert check({"preload/wrap/wrap.c": text}).endswith(f"may mention {complaint}\n")


def test_assembly_outside_arch_fails():
    assert "belongs in preload/arch/" in check({"preload/base/jump.S": ""})
