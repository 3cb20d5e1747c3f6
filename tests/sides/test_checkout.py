"""Clones and working trees of every shape are measured as they are."""

from crucible_timer.git import git
from crucible_timer.sides.checkout import check_out
from crucible_timer.sides.snapshot import snapshot_working_tree
from tests.projects import Project

KERNEL = "kern/__init__.py"


def clone(project, *options):
    git(project.root, "config", "uploadpack.allowFilter", "true")
    git(project.root.parent, "clone", *options, project.root.as_uri(), "clone")
    return project.root.parent / "clone"


def measured(repo, commit=None):
    folder = repo.parent / "build"
    check_out(repo, commit or snapshot_working_tree(repo), folder)
    return folder


def add_submodule(repo, source, path):
    allow = ("-c", "protocol.file.allow=always", "submodule")
    git(repo, *allow, "add", str(source), path)
    git(repo, *allow, "update", "--init", "--recursive")
    git(repo, "commit", "-m", "Add")


def test_a_partial_clone(project):
    base, _ = project.commit(1), project.commit(2)
    copy = clone(project, "--filter=blob:none")
    assert (measured(copy, base) / KERNEL).read_text() == "SECONDS = 1\n"


def test_a_shallow_clone_with_an_edit(project):
    project.commit(1), project.commit(2)
    copy = clone(project, "--depth=1")
    (copy / KERNEL).write_text("edited")
    folder = measured(copy)
    assert (folder / KERNEL).read_text() == "edited"
    assert git(folder, "rev-list", "--count", "HEAD") == "2"


def test_a_failure_of_git_s_is_not_a_broken_base(project):
    base, head = project.commit(1e-3), project.commit(9e-3)
    blob = git(project.root, "rev-parse", f"{base}:{KERNEL}")
    (project.root / ".git/objects" / blob[:2] / blob[2:]).unlink()
    assert "git read-tree failed" in project.crucible("check", base, head, status=2)
    assert "git read-tree failed" in project.asv("run", "ALL", status=2)
    assert not list(project.results_dir.rglob(f"{base[:8]}*"))


def test_skip_worktree_hides_neither_an_edit_nor_a_removal(project):
    project.commit(1, {"gone.py": ""})
    git(project.root, "update-index", "--skip-worktree", KERNEL, "gone.py")
    project.write({KERNEL: "edited"})
    (project.root / "gone.py").unlink()
    folder = measured(project.root)
    assert (folder / KERNEL).read_text() == "edited" and not (folder / "gone.py").exists()
    assert git(project.root, "ls-files", "-v", KERNEL).startswith("S ")


def test_what_a_sparse_checkout_leaves_out_is_not_removed(project):
    head = project.commit(1, {"far/a.py": "a", "far/b.py": "b"})
    git(project.root, "sparse-checkout", "set", "--cone", "--sparse-index", "kern")
    assert snapshot_working_tree(project.root) == head
    project.write({"far/a.py": "edited"})
    folder = measured(project.root)
    assert [(folder / f"far/{name}.py").read_text() for name in "ab"] == ["edited", "b"]


def test_submodules_are_measured_with_their_edits_and_unpushed_commits(project, tmp_path):
    inner, outer = Project(tmp_path / "inner"), Project(tmp_path / "outer")
    inner.commit(1), outer.commit(1), project.commit(1)
    add_submodule(outer.root, inner.root, "deep")
    add_submodule(project.root, outer.root, "lib")
    lib, deep = project.root / "lib", project.root / "lib/deep"
    (lib / KERNEL).write_text("unpushed")
    git(lib, "commit", "--all", "-m", "Mine")
    head = project.commit()
    assert snapshot_working_tree(project.root) == head

    def state():
        questions = (["status", "--porcelain"], ["for-each-ref"], ["rev-parse", "HEAD"])
        return [git(repo, *words) for repo in (project.root, lib, deep) for words in questions]

    (deep / KERNEL).write_text("edited")
    before, folder = state(), measured(project.root)
    assert (folder / "lib" / KERNEL).read_text() == "unpushed"
    assert (folder / "lib/deep" / KERNEL).read_text() == "edited"
    assert state() == before

    git(project.root, "submodule", "deinit", "--force", "lib")
    assert snapshot_working_tree(project.root) == head
    assert (measured(project.root, head) / "lib" / KERNEL).read_text() == "unpushed"


def test_a_nested_repository_with_no_commit(project):
    head = project.commit(1)
    git(project.root, "init", "nested")
    assert snapshot_working_tree(project.root) == head
    project.write({"nested/new.py": "new"})
    assert (measured(project.root) / "nested/new.py").read_text() == "new"
