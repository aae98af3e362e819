import pytest

from pyscheduler.importers.random_sleep import compute_sleep_bound


@pytest.mark.parametrize(
    ("script", "seconds"),
    [
        ("sleep $((RANDOM % 14400)) && renew", 14400),
        ("sleep $(( $RANDOM % 60 ))m; renew", 3600),
        ("/bin/sleep $[RANDOM%90+10] ; renew", 100),
        ("sleep $((10 + RANDOM % 90)); renew", 100),
        ("sleep $((RANDOM % 86400)); renew", 32767),
        ("sleep $(((RANDOM % 30) * 60)); renew", 1800),
        ("sleep $((RANDOM * 3600 / 32768)) && renew", 3600),
        ("sleep `expr $RANDOM % 90`; renew", 90),
        ("sleep ${RANDOM:0:2}m; renew", 6000),
        ("sleep $(shuf -i 1-3600 -n 1) && renew", 3600),
        ("test -x /bin/renew && perl -e 'sleep int(rand(43200))' && renew", 43200),
        ("python3 -c 'import random, time; time.sleep(random.random() * 3600)' && renew", 3600),
        ("sleep 30; renew", None),
        ("renew; sleep $((RANDOM % 60))", None),
        ("sleep $((RANDOM % MAX)); renew", None),
    ],
)
def test_bound_of_leading_random_sleep(script, seconds):
    assert compute_sleep_bound(script) == seconds
