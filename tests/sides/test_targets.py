from filelock import FileLock

from crucible_timer.sides.build import targets
from crucible_timer.sides.build.unbuilt import Unbuilt


def test_a_build_stays_while_it_is_used_or_is_one_of_many_sides(tmp_path, monkeypatch):
    monkeypatch.setattr(targets, "_in_use", {})
    monkeypatch.setattr(targets, "_most_in_use", targets.KEPT_AT_LEAST)
    kept = targets.Targets(tmp_path / "targets", 0, lambda: FileLock(tmp_path / "lock"))
    base = kept.add("base", lambda folder: Unbuilt())
    saves = []
    for number in range(12):  # a watch
        assert kept.is_held("base")
        saves.append(kept.add(f"save{number}", lambda folder: Unbuilt()))
    assert base.folder.exists() and not saves[0].folder.exists()
    targets.hold_at_least(12)  # a ranking
    sides = [kept.add(f"side{number}", lambda folder: Unbuilt()) for number in range(12)]
    assert all(side.folder.exists() for side in sides)
    for held in targets._in_use.values():
        held.close()
