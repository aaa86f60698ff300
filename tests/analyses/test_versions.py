import pytest

from oombench.analyses.versions import cases_using, commit_history, date_history, package_of, release_history
from oombench.catalogue.loading import load_case
from oombench.errors import UserError
from tiny_index import commit, git, make_checkout, serving


@pytest.fixture
def index(tmp_path, monkeypatch):
    with serving(tmp_path, monkeypatch) as index:
        yield index


def names(history):
    return [point.name for point in history.points]


def test_releases_run_from_the_older_end_whichever_is_good(index):
    for version in ("0.8.0", "0.9.0", "0.9.1", "0.10.0", "0.11.0"):
        index.publish("trl", version, "2024-01-01")
    history = release_history("trl", ("0.10", "0.9"), "base", "3.11")
    assert names(history) == ["0.9.0", "0.9.1", "0.10.0"]
    assert (history.points[1].stack, history.points[1].overlays) == ("base", ("trl==0.9.1",))


@pytest.mark.parametrize(
    ("ends", "message"), [(("1", "main"), "not a version"), (("1", "1.0"), "both"), (("1", "2"), "no release")]
)
def test_bad_releases(index, ends, message):
    with pytest.raises(UserError, match=message):
        release_history("trl", ends, "base", "3.11")


def test_days_include_both_ends():
    assert names(date_history(("2024-03-01", "2024-02-28"))) == ["2024-02-28", "2024-02-29", "2024-03-01"]
    with pytest.raises(UserError, match="add --package"):
        date_history(("0.21.0", "0.22.2"))


def test_commits_follow_first_parents(tmp_path):
    checkout = make_checkout(tmp_path / "trl", "trl", "1")
    first = git(checkout, "rev-parse", "HEAD")
    git(checkout, "switch", "-c", "side")
    commit(checkout, "On the side")
    git(checkout, "switch", "main")
    second = commit(checkout, "Second")
    git(checkout, "merge", "--no-ff", "side", "-m", "Merge the side")

    history = commit_history(checkout, ("main", first[:8]), "base")
    assert names(history) == [first, second, git(checkout, "rev-parse", "main")]
    assert history.points[1].label.endswith("(Second)")
    with pytest.raises(UserError, match="ancestor"):
        commit_history(checkout, ("side", second), "base")
    with pytest.raises(UserError, match="no commit 'nowhere'"):
        commit_history(checkout, ("nowhere", "main"), "base")


def test_a_checkout_is_known_by_its_package_and_not_by_its_folder(index, tmp_path):
    assert package_of(str(make_checkout(tmp_path / "my-fork", "trl", "1")), print) == "trl"
    assert package_of("Unsloth_Zoo==1", print) == "unsloth-zoo"


def test_cases_that_use_a_package_themselves_or_through_a_library(index, tmp_path):
    for recipe in ("trainer", "sft"):
        (tmp_path / f"{recipe}.yaml").write_text(
            f"{{model: Qwen/Qwen2.5-0.5B, card: t4, data: {{tokens: 8}}, recipe: {recipe}}}"
        )
    trainer, sft = load_case(tmp_path / "trainer.yaml"), load_case(tmp_path / "sft.yaml")
    for name in ("torch", "transformers", "accelerate", "trl", "setuptools", "pyarrow"):
        index.publish(name, "9", "2024-01-01")
    index.publish("datasets", "9", "2024-01-01", ["pyarrow"])

    assert cases_using("transformers", [trainer, sft]) == [trainer, sft]
    assert cases_using("trl", [trainer, sft]) == cases_using("pyarrow", [trainer, sft]) == [sft]
    assert cases_using("flask", [trainer, sft]) == []
