"""What wirelab/windows.py promises holds on every system. The tests of the tap and the doctor cover the rest of it."""

import time

from wirelab.windows import now


def test_the_clock_is_the_usual_one_and_tells_two_requests_apart():
    times = []
    for _ in range(20):
        times.append(now())
        a_request_later = time.perf_counter() + 0.0002
        while time.perf_counter() < a_request_later:
            pass
    assert times == sorted(set(times))
    assert time.time() - 60 < now() < time.time() + 1
