"""The example has the bug that the guide describes, and the guide's patch cures it."""
from pathlib import Path

from harness import BUILD, LIBRARY, SOURCE, held_up, program, run, trace, waits_in
from launching import compiled


def test_patch_ends_the_waits_in_free_and_changes_no_result():
    before = trace([BUILD / "examples" / "logstat"], **held_up(preload=[LIBRARY]))
    assert waits_in(before.report, "batch_count") and waits_in(before.report, "batch_read")

    examples = SOURCE / "examples"
    patched = run([program("patch"), "--fuzz=0", "-o", "fixed.c", examples / "logstat.c",
                   examples / "logstat-fix.patch"])
    assert patched.status == 0, patched.stdout
    fixed = compiled("fixed", Path("fixed.c").read_text(), "-O2", "-g", "-D_GNU_SOURCE")
    after = trace([fixed], **held_up(preload=[LIBRARY]))
    assert after.stdout == before.stdout != ""
    assert waits_in(after.report, "batch_count") == 0
