"""What one side encodes, the other decodes."""

import json

from hypothesis import given, seed, settings
from hypothesis import strategies as st

from oombench.probe import protocol
from oombench.probe.protocol import CardMemory, Ended, Fault, Measure, PhaseEnded, Refusal

SIZES = st.integers(0, 1 << 40)
CARDS = st.dictionaries(st.integers(0, 63), st.builds(CardMemory, SIZES, SIZES, SIZES, SIZES), max_size=3)
EVENTS = st.one_of(
    st.builds(PhaseEnded, cards=CARDS, seconds=st.floats(0, 1e6)),
    st.builds(Ended, oom=st.none() | st.builds(Refusal), failure=st.none() | st.builds(Fault)),
)


def over_the_wire(message):
    return json.loads(json.dumps(protocol.encode(message)))


@seed(2024)
@settings(max_examples=100, deadline=None, database=None)
@given(EVENTS)
def test_an_event_keeps_its_types(event):
    assert protocol.decode(type(event), over_the_wire(event)) == event


def test_a_job_is_found_by_its_task():
    job = Measure("a:b", {"lora": {"r": 4}}, "virtual", ranks_run=[0, 7])
    assert protocol.decode_job(over_the_wire(job)) == job
