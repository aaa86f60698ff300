"""`oombench.run` and `oombench.load_records`."""

import pytest

import oombench


@pytest.mark.cells
def test_run_gives_the_commands_records_and_prints_nothing(tiny_case, run_cells, tmp_path, capfd):
    case, results = tiny_case(), tmp_path / "results"
    (record,) = oombench.run(case, stack="old", device="virtual", set={"data.tokens": 128}, results=results)
    assert capfd.readouterr() == ("", "")
    assert (record.outcome, record.work.batches[0], record.device.kind) == ("fits", [[1, 128]], "virtual")
    assert run_cells(case, "--stack", "old", "--set", "data.tokens=128") == [record.model_dump(mode="json")]
    assert oombench.load_records(results) == [record]


@pytest.mark.parametrize(
    ("case", "options", "said"),
    [
        ("llama2-13b", {}, "did you mean 'llama2-13b-24gb'"),
        ("trl-entropy", {"device": "cpu"}, "auto, gpu, virtual"),
        ("trl-entropy", {"set": {"data.token": 5}}, "did you mean 'tokens'"),
        ("trl-entropy", {"set": "data.tokens=5"}, "maps keys to values"),
        ("trl-entropy", {"stack": "lastest"}, "Did you mean latest"),
        ("trl-entropy", {"ranks": 0}, "above 0"),
        ("trl-entropy", {"args": ["-x"]}, "script's arguments"),
        ([], {}, "names no case"),
        (__file__, {}, "needs a card"),
    ],
)
def test_bad_input_raises_before_anything_is_written(tmp_path, case, options, said):
    with pytest.raises(oombench.UserError, match=said):
        oombench.run(case, results=tmp_path / "results", **options)
    assert list(tmp_path.iterdir()) == []


def test_a_missing_folder_is_not_an_empty_one(tmp_path):
    assert oombench.load_records(tmp_path) == []
    with pytest.raises(oombench.UserError, match="does not exist"):
        oombench.load_records(tmp_path / "reslts")
