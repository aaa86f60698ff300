"""How a survey is judged, walked and shown. The records are made up; tests/probe/surveys has real ones."""

import json
from datetime import date
from pathlib import Path

import pytest

from commands import oombench
from made_up import record, saved, traced
from oombench.analyses.surveys import sweep as survey_sweep
from oombench.analyses.surveys.bisect import bisect
from oombench.analyses.trials import Trials
from oombench.analyses.verify import verify
from oombench.analyses.versions import DatedRelease, History, Releases, release_point
from oombench.catalogue.loading import find_cases
from oombench.cell import Result
from oombench.errors import UserError
from oombench.options import RunOptions
from oombench.sizes import GiB
from oombench.verdicts.judging import as_gate, exit_status, judge

COPY = "transformers/models/{0}/modeling_{0}.py:7 in {0}MLP.forward: kept = x.float()"
VERSIONS = [f"5.{minor}.0" for minor in range(9)]
[TRAIN] = find_cases(["survey/train"])


def member(name, gib=10.0, outcome="fits", width="4096", **fields):
    settings = {"recipe": "survey-train", "member": name}
    return record(outcome, gib, case="survey/train", variant=name, settings=settings, shape={"width": width}, **fields)


class Library:
    """A bench on which each member has, in each release, a peak in GiB, None if it fails, or 0 if it is not there."""

    def __init__(self, overlays=(), **peaks):
        self.options, self._peaks, self.ran = RunOptions(overlays=overlays), peaks, []

    def members(self, cell):
        return [name for name, peaks in self._peaks.items() if peaks[self._place(cell)] != 0]

    def run_all(self, cells, more_follow=False, trace=False):
        return [self.run(cell, trace=trace) for cell in cells]

    def run(self, cell, fresh=False, trace=False):
        place, name = self._place(cell), cell.variant
        self.ran.append((name, place, trace))
        is_wider = name == "widened" and place == len(self._peaks[name]) - 1
        gib, fields = self._peaks[name][place], {"width": "8192" if is_wider else "4096"}
        if trace and gib:
            line = {"bytes": int(gib * GiB), "category": "activations", "where": COPY.format(name)}
            whole = {"lines": [line], "categories": {"activations": line["bytes"]}, "reserved_bytes": line["bytes"]}
            fields["breakdown"] = traced()["breakdown"] | whole
        stack = {"name": "latest", "overlays": cell.stack.overlays, "packages": {"transformers": VERSIONS[place]}}
        made = member(name, gib, "fits" if gib else "unsupported", stack=stack, **fields)
        return Result(made, Path(f"{name}-{place}-{trace}.json"), reused=False)

    def _place(self, cell):
        return VERSIONS.index(cell.stack.overlays[0].partition("==")[2]) if cell.stack.overlays else 0


def verified(variants=("none",), **peaks):
    return verify(Library(("transformers==5.1.0",), **peaks), [TRAIN], variants)


def test_verify_names_what_moved_and_nothing_else_largest_first_under_one_line():
    found = verified(llama=[10, 10], qwen=[10, 11], gemma=[10, 15], phi=[10, 8], never=[None, None])
    assert (found.status, [cell["variant"] for cell in found.fields["cells"]]) == (1, ["gemma", "qwen", "phi"])
    assert [name for name in ("llama", "never") if name in found.markdown] == []
    assert (found.markdown.count("More at "), found.markdown.count("Less at ")) == (1, 1)
    assert found.markdown.index("gemma") < found.markdown.index("train/qwen") < found.markdown.index("Less at")


@pytest.mark.parametrize(
    ("peaks", "status", "words"),
    [
        ({"widened": [10, 20]}, 0, "shape changed (width 4096 → 8192)"),
        ({"added": [0, 10]}, 0, "it did not run before"),
        ({"stops": [10, None]}, 3, "stops: broken. the reason for unsupported"),
        ({"removed": [10, 0]}, 3, "removed: broken"),
    ],
)
def test_verify_tells_a_new_shape_and_a_new_member_from_one_that_stops(peaks, status, words):
    found = verified(llama=[10, 10], **peaks)
    assert (found.status, words in found.markdown) == (status, True)


def test_verify_does_not_pass_where_no_member_runs_and_refuses_a_misspelt_one():
    assert verified(llama=[None, None]).status == 3
    with pytest.raises(UserError, match="Did you mean llama"):
        verified(["lama"], llama=[10, 10])


def test_gates_pass_a_new_member_and_fail_one_that_stops(tmp_path):
    old = [member("llama"), member("stops"), member("never", outcome="unsupported")]
    grown = [member("llama"), member("stops"), member("added")]
    stopped = [member("llama"), member("stops", outcome="unsupported")]
    assert [exit_status(as_gate(judge(new, old), old)) for new in (grown, stopped)] == [0, 3]
    assert exit_status(judge(stopped, old)) == 3

    saved(tmp_path / "old", *old)
    compared = [
        oombench("compare", "old", saved(tmp_path / name, *new), *options, cwd=tmp_path)
        for name, new, options in (("grown", grown, ["--complete"]), ("stopped", stopped, []))
    ]
    assert [each.returncode for each in compared] == [0, 3]
    assert ("train/stops" in compared[1].stdout, "llama" in compared[1].stdout) == (True, False)


HISTORY = {
    "llama": [10] * 9,
    "qwen": [10] * 3 + [12] * 6,
    "gemma": [10] * 3 + [15] * 3 + [10] * 3,
    "hidden": [10] * 4 + [None] + [11] * 4,
    "stops": [10] * 7 + [None] * 2,
    "added": [0] * 5 + [10] + [10.3] * 3,
}


def swept(library, picked=()):
    row = tuple(DatedRelease(version, date(2026, 1, 1)) for version in VERSIONS)
    survey = Trials(library, TRAIN, None, "latest")
    return survey_sweep.sweep(Releases("transformers", row, row[-1]), range(1, 9), survey, 4, True, picked)


def test_a_rise_is_not_called_gone_because_the_default_config_changed_later(tmp_path):
    written = survey_sweep.write_pages(swept(Library(widened=[10] * 3 + [12] * 5 + [30])), tmp_path)
    [finding] = [path.read_text() for path in written if path.name.startswith("rise-in")]
    assert "Whether it is there now is not known" in finding


def test_a_sweep_of_some_members_runs_only_those_says_so_and_replaces_no_other_history(tmp_path):
    part = swept(library := Library(**HISTORY), ["qwen", "llama"])
    assert {name for name, *_ in library.ran} == {"llama", "qwen"}
    assert f"other {len(HISTORY) - 2} were not picked" in survey_sweep.summary(part, check=False).headline

    for found in (swept(Library(**HISTORY)), part, swept(Library(**HISTORY), ["qwen", "gemma"])):
        survey_sweep.write_pages(found, tmp_path)
    assert len(list(tmp_path.glob("*/*.survey.json"))) == 3
    with pytest.raises(UserError, match="Did you mean llama"):
        swept(library, ["qwen", "lama"])


def test_a_sweep_narrows_only_the_members_that_moved_and_the_site_shows_them_first(tmp_path):
    found = swept(library := Library(**HISTORY))
    summary = survey_sweep.summary(found, check=True)

    changes = [
        (each["variant"], each["before"], each["after"], each["undone_by"]) for each in summary.fields["changes"]
    ]
    assert changes == [
        ("gemma", "5.2.0", "5.3.0", "5.6.0"),
        ("qwen", "5.2.0", "5.3.0", None),
        ("hidden", "5.3.0", "5.5.0", None),
        ("added", "5.5.0", "5.6.0", None),
        ("gemma", "5.5.0", "5.6.0", None),
    ]
    assert [(each["variant"], each["after"]) for each in summary.fields["not_compared"]] == [("stops", "5.7.0")]
    assert (summary.status, [place for name, place, _ in library.ran if name == "llama"]) == (1, [0, 4, 8])

    written = {path.name: path for path in survey_sweep.write_pages(found, tmp_path / "results")}
    finding = written["rise-in-transformers-5.3.0-gemma.md"].read_text()
    assert ("kept = x.float()" in finding, "survey/train/qwen" in finding, len(written)) == (True, True, 4)

    saved(tmp_path / "results", record(), member("llama"), member("<b>"))
    assert oombench("report", cwd=tmp_path).returncode == 0
    page = (tmp_path / "site" / "surveys" / "survey-train.html").read_text().partition("Releases of transformers")
    assert (
        page[2].index(">qwen<")
        < page[2].index(">stops<")
        < page[2].index("without a change")
        < page[2].index(">llama<")
    )
    assert ("&lt;b&gt;" in page[0], [path.name for path in (tmp_path / "site" / "cases").iterdir()]) == (
        True,
        ["llama.html"],
    )
    assert "survey/train/llama" not in (tmp_path / "site" / "summary.md").read_text()


def test_bisect_gives_each_members_release_and_leads_with_the_largest_rise():
    points = [release_point("transformers", version, "latest") for version in VERSIONS]
    found = bisect(History("release", points, "transformers"), Trials(Library(**HISTORY), TRAIN, None, "latest"), 8)
    assert (found.fields["before"], found.fields["after"]) == ("5.2.0", "5.3.0")
    assert [each["variant"] for each in found.fields["members"]] == ["qwen", "hidden", "added", "stops"]


def test_bisect_gives_up_on_a_member_after_its_most_skips():
    points = [release_point("transformers", version, "latest") for version in VERSIONS]
    library = Library(broken=[10] + [None] * 7 + [12])
    found = bisect(History("release", points, "transformers"), Trials(library, TRAIN, None, "latest"), 2)
    assert found.fields["members"][0]["skipped_between"] == VERSIONS[1:8]
    assert len({place for _, place, _ in library.ran} - {0, 8}) == 3


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"model": "Qwen/Qwen2.5-0.5B"}, "would ignore `model`"),
        ({"data": {"tokens": 8, "images": ["64x64"]}}, "takes no images"),
        ({"recipe": "survey-vision"}, "takes one image"),
        ({"variants": {"a": {"set": {"data.tokens": 4}}}}, "remove `variants`"),
        ({"recipe": "load", "model": "Qwen/Qwen2.5-0.5B", "member": "llama"}, "is no survey"),
    ],
)
def test_a_survey_refuses_what_it_would_ignore(tmp_path, keys, words):
    (tmp_path / "mine.yaml").write_text(
        json.dumps({"recipe": "survey-train", "card": "t4", "data": {"tokens": 8}} | keys)
    )
    with pytest.raises(UserError, match=words):
        find_cases([str(tmp_path / "mine.yaml")])


def test_the_surveys_are_named_by_their_folder_and_are_not_in_the_catalogue():
    names = "generate load optimizers peft train trainers unsloth vision"
    assert [case.id for case in find_cases(["survey"])] == [f"survey/{name}" for name in names.split()]
    assert not any(case.is_survey for case in find_cases([]))
