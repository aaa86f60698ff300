import pytest

from oombench.stacks.checkouts import source_of
from tiny_index import git, make_checkout

EDITS = {
    "changed": lambda folder: (folder / "main.py").write_text("edited"),
    "deleted": lambda folder: (folder / "main.py").unlink(),
    "renamed": lambda folder: git(folder, "mv", "main.py", "other.py"),
    "added": lambda folder: (folder / "a new\nfile é.py").write_text("new"),
}


@pytest.mark.parametrize("edit", EDITS)
def test_a_project_below_the_root_of_its_repository_counts_only_its_own_edits(tmp_path, edit):
    project = make_checkout(tmp_path / "repository", "models", "1.0") / "source"
    (project.parent / "backend.py").write_text("another project's")
    assert source_of(project).edits_digest is None

    EDITS[edit](project)
    edited = source_of(project).edits_digest
    for file in project.iterdir():
        file.write_text("edited again")
    assert edited
    assert (source_of(project).edits_digest == edited) == (edit == "deleted")
