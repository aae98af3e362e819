from random import Random

import pytest

from pyscheduler.sorted_index import SortedIndex


@pytest.mark.parametrize("seed", range(10))
def test_order_matches_full_sort(seed):
    random, index, keys = Random(seed), SortedIndex(), {}
    names = list("abcdefghij")
    for _ in range(300):
        name, key = random.choice(names), (random.randrange(6), random.randrange(2))
        sorted_names = sorted(keys, key=lambda item: (keys[item], item))
        assert index.get_first_names(4) == sorted_names[:4]
        assert index.sort_names(names[:5]) == [item for item in sorted_names if item in names[:5]]
        match random.randrange(8):
            case 0:
                expected_popped = [item for item in sorted_names if keys[item] <= key]
                assert index.pop_until(key) == expected_popped
                keys = {item: keys[item] for item in keys if item not in expected_popped}
            case 1:
                index.set_key(name, None)
                keys.pop(name, None)
            case _:
                index.set_key(name, key)
                keys[name] = key
