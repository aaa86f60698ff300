"""Which earlier record may stand for a cell."""

from made_up import record
from oombench.records.record import Coverage
from oombench.runner.results import ResultsFolder


def test_every_step_and_another_environment_take_a_new_run(tmp_path):
    skipping = record().model_copy(update={"coverage": Coverage(steps_run=2, steps_left_out=9, whole=True)})
    elsewhere = skipping.model_copy(update={"environment": {"PYTORCH_ALLOC_CONF": "expandable_segments:True"}})
    results = ResultsFolder(tmp_path, print)
    results.save(skipping)

    assert results.reuse(skipping, traced=False, every_step=False).record == skipping
    assert results.reuse(skipping, traced=False, every_step=True) is None
    assert results.reuse(elsewhere, traced=False, every_step=False) is None
