import threading

from oombench.runner.processes.slots import Slots


def test_small_cells_run_together_and_a_large_one_waits_for_the_whole_host():
    slots, started = Slots(2), threading.Event()

    def large():
        with slots.taken(8):
            started.set()

    waiting = threading.Thread(target=large)
    with slots.taken(1):
        with slots.taken(1):
            waiting.start()
        assert not started.wait(0.2)
    assert started.wait(30)
    waiting.join()
