"""git, built for musl: its report, what tracing costs, and what following the advice wins."""

from functools import partial

from advice import report_of
from measure import BUILD, LIBRARY, SILENT, interleave, preload, ratio, row, run, table
from workloads import CACHE, SOURCE, command

# scripts/bench builds these.
GIT = CACHE / "sources/git/git"
ALLOCATORS = {"LD_LIBRARY_PATH": str(CACHE / "musl")}


def musl(rounds: int) -> None:
    if not GIT.exists() or not (SOURCE / ".git").exists():
        print("\ngit for musl, or a repository for it to read, is missing, and is left out.")
        return
    git = [str(GIT), "-C", str(SOURCE)]
    revisions = run([*git, "rev-list", "-n40", "HEAD"], {}).split()
    jobs = {
        "git grep": ["grep", "--threads=4", "-c", "-i", "-E", "lock.*wait", *revisions],
        "git pack-objects": ["pack-objects", "--threads=4", "--all", "--no-reuse-delta", "-q",
                             "--stdout"],
    }
    table("git, built for musl", "Command", "Verdict", "Share", "Findings", "heapjam",
          "First step", "Its time, untraced", "Plain against plain")
    texts = []
    for name, arguments in jobs.items():
        workload = command(*git, *arguments)
        report = report_of(workload, ALLOCATORS)
        texts.append(run([str(BUILD / "heapjam"), "report", "report.json"], {}))
        advice = report["findings"][0]["environment"]
        plain = partial(workload, [], ALLOCATORS)
        times = interleave({
            "plain": plain, "again": plain,
            "traced": partial(workload, [], ALLOCATORS | preload(LIBRARY) | SILENT),
            "advised": partial(workload, [], ALLOCATORS | advice)}, rounds)
        row(name, report["verdict"]["severity"], f"{report['verdict']['cpu_share']:.0%}",
            ", ".join(f"`{finding['id']}`" for finding in report["findings"]),
            ratio(times["traced"], times["plain"]),
            " ".join(f"`{key}={value}`" for key, value in advice.items()),
            ratio(times["advised"], times["plain"]), ratio(times["again"], times["plain"]))
    # Up to the end of the findings.
    print("\n```text", *texts[0].split("\n\n")[:2], "```", sep="\n")
