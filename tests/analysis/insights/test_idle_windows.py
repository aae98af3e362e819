from random import Random

from pyscheduler.analysis.insights.idle_windows import BusyPeriods


def test_windows_agree_with_a_search_of_every_start():
    for seed in range(300):
        random, periods = Random(seed), BusyPeriods(0, 60 * 90)
        busy_minutes = {
            name: {
                minute
                for first in random.sample(range(90), random.randint(0, 5))
                for minute in range(first, min(first + random.randint(1, 12), 90))
            }
            for name in "abcd"
        }
        periods.masks = {name: sum(1 << n for n in busy) for name, busy in busy_minutes.items()}
        length = random.randint(1, 40)

        def list_conflicts(first, stop, busy_minutes=busy_minutes):
            return [name for name, busy in busy_minutes.items() if busy & set(range(first, stop))]

        counts = [len(list_conflicts(first, first + length)) for first in range(91 - length)]
        windows = periods.find_windows(60 * length)
        bounds = [(int(window.start // 60), int(window.end // 60)) for window in windows]
        assert bounds[0][0] == counts.index(min(counts))
        assert sorted(sum(bounds, ())) == list(sum(bounds, ()))
        for window, (first, stop) in zip(windows, bounds, strict=True):
            assert stop - first >= length
            assert window.conflicts == list_conflicts(first, stop)
            assert len(window.conflicts) == min(counts)
        if not min(counts):
            idle_starts = [n for first, stop in bounds for n in range(first, stop - length + 1)]
            assert idle_starts == [first for first, count in enumerate(counts) if not count]
