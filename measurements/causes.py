"""Whether the right cause comes first for planted faults, and none for a commit of comments.

python -m measurements.causes
"""

import sys
import tempfile
from pathlib import Path

from measurements.planted_repo import CAUSES, OTHER_COSTS, check, make_repo, operation_of, sources
from measurements.workload_repo import add_commit

_ROWS = (1024, 4096)


def main() -> None:
    names = [*CAUSES, *OTHER_COSTS]
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder, "planted")
        base = make_repo(root, names, _ROWS)
        comments = add_commit(root, sources(names, (), comment=True), "Add comments")
        faults = add_commit(root, sources(names, names), "Plant the faults")
        planted, printed, _ = check(root, base, faults)
        print(printed, end="\n\n", flush=True)
        quiet, printed, _ = check(root, base, comments)
        print(printed, end="\n\n")
    wrong = set()
    for case in planted["cases"]:
        name, first = operation_of(case), case["causes"][0]["kind"] if case["causes"] else None
        if name in CAUSES:
            is_right = first == CAUSES[name]
        elif OTHER_COSTS[name] == "answer":
            is_right = case["answer"] == "changed" and case["verdict"] != "faster"
        else:
            is_right = case["costs"].get(OTHER_COSTS[name], {}).get("verdict") == "worse"
        if not is_right:
            wrong.add(name)
            print(f"{case['name']}: {case['verdict']}, by {first} and not {CAUSES.get(name)}")
    right = len(CAUSES.keys() - wrong)
    alarms = len(quiet["findings"]) + sum(len(case["causes"]) for case in quiet["cases"])
    print(f"The right cause came first, at every size, for {right} of {len(CAUSES)} faults")
    print(f"{len(planted['cases'])} cases made {len(planted['findings'])} findings")
    print(f"The commit of comments has {alarms} causes and findings")
    sys.exit(right < 0.9 * len(CAUSES) or bool(alarms) or bool(wrong & OTHER_COSTS.keys()))


if __name__ == "__main__":
    main()
