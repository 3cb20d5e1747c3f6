import pytest

from crucible_timer.errors import CrucibleError
from crucible_timer.git import (
    commits_between,
    default_base,
    git,
    main_branch,
    merge_base,
    require_main_branch,
    resolve_commit,
)
from crucible_timer.sides.snapshot import snapshot_working_tree
from tests.projects import Project


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "dépôt one")


def clone(project, *options):
    git(project.root.parent, "clone", *options, project.root.as_uri(), "clone")
    return project.root.parent / "clone"


def files_of(repo, commit):
    return set(git(repo, "ls-tree", "-r", "-z", "--name-only", commit).split("\0"))


def test_a_git_that_is_too_old_is_named(project, tmp_path):
    (old := tmp_path / "git").write_text("#!/bin/sh\necho git version 2.25.1\n")
    old.chmod(0o755)
    printed = project.crucible("check", status=2, environ={"PATH": str(tmp_path)})
    assert f"{old} is git 2.25; install 2.30 or later" in printed


def test_a_snapshot_holds_every_edit_and_disturbs_nothing(project, monkeypatch):
    root, head = project.root, project.commit(1, {"gone.py": ""})
    assert snapshot_working_tree(root) == head
    project.write({"staged.py": "old"})
    git(root, "add", "staged.py")
    project.write({"staged.py": "new", "né w.py": "", ".asv/x": "", "env/x": "", "out.json": ""})
    (root / "gone.py").unlink()
    before = git(root, "status", "--porcelain"), git(root, "for-each-ref")
    for name in ("AUTHOR_NAME", "AUTHOR_EMAIL", "COMMITTER_NAME", "COMMITTER_EMAIL"):
        monkeypatch.delenv(f"GIT_{name}")

    left_out = [root / ".asv/env", root / "env", root / "out.json", root / "absent", root.parent]
    snapshot = snapshot_working_tree(root / "kern", left_out)
    assert files_of(root, snapshot) ^ files_of(root, head) == {"gone.py", "staged.py", "né w.py"}
    assert git(root, "show", f"{snapshot}:staged.py") == "new"
    assert (git(root, "status", "--porcelain"), git(root, "for-each-ref")) == before


@pytest.mark.parametrize("rule", ["out.json", "*.json", "/out.json", "out.json/"])
def test_what_is_left_out_may_be_ignored_already(project, rule):
    head = project.commit(1, {".gitignore": rule})
    project.write({"out.json": ""})
    assert snapshot_working_tree(project.root, [project.root / "out.json"]) == head


def test_a_snapshot_works_in_a_linked_worktree(project, tmp_path):
    project.commit(1)
    git(project.root, "worktree", "add", str(tmp_path / "linked"))
    (tmp_path / "linked" / "new.py").touch()
    assert "new.py" in files_of(tmp_path / "linked", snapshot_working_tree(tmp_path / "linked"))


def test_a_revision_resolves_or_is_explained(project):
    with pytest.raises(CrucibleError, match="no commit yet"):
        resolve_commit(project.root, "HEAD")
    first = project.commit(1)
    git(project.root, "tag", "--annotate", "v1", "-m", "One")
    git(project.root, "branch", "topic")
    assert resolve_commit(project.root, "v1") == resolve_commit(project.root, first[:7]) == first
    for revision in ("absent", "--all", "", "HEAD:kern", "v1..HEAD", "^HEAD"):
        with pytest.raises(CrucibleError, match="unknown commit"):
            resolve_commit(project.root, revision)
    with pytest.raises(CrucibleError, match="did you mean origin/topic"):
        resolve_commit(clone(project), "topic")


def test_the_main_branch_is_the_remotes_default(project):
    project.commit(1)
    assert main_branch(project.root) == "main"
    git(project.root, "switch", "--create", "develop")
    copy = clone(project)
    assert main_branch(copy) == "develop"
    git(copy, "switch", "--detach")
    git(copy, "branch", "--delete", "develop")
    assert main_branch(copy) == "origin/develop"


def test_a_stale_local_branch_does_not_move_the_merge_base_back(project):
    project.commit(1)
    copy = clone(project)
    newer = project.commit(2)
    git(copy, "fetch")
    git(copy, "switch", "--create", "topic", "origin/main")
    git(copy, "commit", "--allow-empty", "-m", "Mine")
    assert merge_base(copy, "main", resolve_commit(copy, "HEAD")) == newer


def test_a_shallow_clone_is_told_how_to_find_its_merge_base(project):
    project.commit(1)
    git(project.root, "switch", "--create", "topic")
    head = project.commit(2)
    with pytest.raises(CrucibleError, match="git fetch --unshallow"):
        merge_base(clone(project, "--depth=1", "--no-single-branch"), "main", head)


def test_the_commits_between_all_descend_from_the_first(project):
    root, first = project.root, project.commit(1)
    git(root, "switch", "--create", "topic")
    side = project.commit(2)
    git(root, "switch", "main")
    second = project.commit(files={"other": ""})
    git(root, "merge", "topic", "-m", "Merge")
    merge = resolve_commit(root, "HEAD")
    assert commits_between(root, first, merge) == [first, second, merge]
    assert commits_between(root, side, merge) == [side, merge]
    assert commits_between(root, first, side) == [first, side]
    with pytest.raises(CrucibleError, match="does not come after"):
        commits_between(root, side, second)


def test_a_snapshot_holds_an_edit_that_git_was_told_to_overlook(project):
    project.commit(1)
    git(project.root, "update-index", "--assume-unchanged", "kern/__init__.py")
    project.write({"kern/__init__.py": "edited"})
    snapshot = snapshot_working_tree(project.root)
    assert git(project.root, "show", f"{snapshot}:kern/__init__.py") == "edited"
    assert git(project.root, "ls-files", "-v", "kern").startswith("h ")


def test_a_branch_is_its_own_main_branch_only_if_it_is_all_there_is(project):
    project.commit(1)
    git(project.root, "branch", "--move", "develop")
    assert require_main_branch(project.root) == "develop"
    git(project.root, "switch", "--create", "topic")
    with pytest.raises(CrucibleError, match="cannot tell the main branch"):
        require_main_branch(project.root)


def test_a_clean_main_branch_is_compared_with_its_upstream_or_else_its_parent(project):
    first = project.commit(1)
    assert default_base(project.root, "main", first)[0] == first
    second = project.commit(2)
    copy = clone(project)
    base, words = default_base(copy, "main", second)
    assert base == first and "its parent" in words
    for _ in range(2):
        git(copy, "commit", "--allow-empty", "-m", "Mine")
    head = resolve_commit(copy, "HEAD")
    base, words = default_base(copy, "main", head)
    assert base == second and "origin/main" in words
    (copy / "edit.py").touch()
    assert default_base(copy, "main", snapshot_working_tree(copy)) == (base, words)
    (copy / ".gitignore").write_text(".asv/\nlogs/\n")  # as `init` edits it
    assert default_base(copy, "main", snapshot_working_tree(copy)) == (base, words)
    git(copy, "add", "edit.py")
    assert default_base(copy, "main", snapshot_working_tree(copy)) == (head, None)


def test_a_shallow_main_branch_is_not_its_own_base(project):
    project.commit(1)
    head = project.commit(2)
    with pytest.raises(CrucibleError, match="git fetch --unshallow"):
        default_base(clone(project, "--depth=1"), "main", head)
