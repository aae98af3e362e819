import pytest
from hypothesis import given
from hypothesis import strategies as st

from pyscheduler.importers.shell_commands import split_shell_words, summarize_command


def generate_job_name(command):
    return summarize_command(split_shell_words(command)).name


@pytest.mark.parametrize(
    ("command", "expected_name"),
    [
        ("/usr/local/bin/backup.sh >> /var/log/backup.log 2>&1", "backup"),
        ("/usr/local/bin/backup.sh --full", "backup-full"),
        ("certbot renew --quiet", "certbot-renew"),
        ("cd / && run-parts --report /etc/cron.hourly", "run-parts-cron-hourly"),
        (
            "test -x /usr/sbin/anacron || { cd / && run-parts /etc/cron.daily; }",
            "run-parts-cron-daily",
        ),
        ("[ -x /opt/scrub ] && if [ ! -d /run/x ]; then /opt/scrub; fi", "scrub"),
        ("nice -n 19 ionice -c3 flock -n /run/x.lock timeout 1h /opt/index_all", "index-all"),
        ("flock -w 5 /run/x.lock -c 'cd /srv && make mirror'", "make-mirror"),
        ("sudo -u www env LANG=C php -d x=1 /var/www/wiki/cron.php", "wiki-cron"),
        ("cd /srv/shop && .venv/bin/python manage.py clearsessions", "shop-clearsessions"),
        ("cd /srv/shop; php artisan schedule:run", "shop-schedule-run"),
        ("python3 -m reports.weekly", "reports-weekly"),
        ("uv run etl.py --task=load", "etl-load"),
        ("bash -lc 'bundle exec rake db:vacuum'", "rake-db-vacuum"),
        ("sleep $(( $RANDOM % 60 )); . ~/.profile; poll", "poll"),
        ("perl -e 'sleep int(rand(60))' && renew-all", "renew-all"),
        ("curl -fsS https://www.example.org/ping/1f3a", "curl-example-org"),
        ("~/bin/Größe_prüfen # it's new", "größe-prüfen"),
        ("echo hello", "echo-hello"),
        ("> /var/log/big.log", "job"),
    ],
)
def test_job_name_summarizes_command(command, expected_name):
    assert generate_job_name(command) == expected_name


@pytest.mark.parametrize(
    "command",
    [
        "PGPASSWORD=swordfish pg_dump shop",
        "export A=swordfish; env B=swordfish dump",
        "mysqldump -u root -pswordfish shop",
        "sshpass -p swordfish ssh host",
        "sync --password swordfish --api-key=swordfish",
        "curl -u me:swordfish https://me:swordfish@example.org/swordfish?t=swordfish",
        "curl -H 'Authorization: Bearer swordfish' example.org",
        "echo swordfish | kinit",
        "notify token swordfish",
        "notify swordfish123 Swordfish",
        "python -c 'connect(\"swordfish\")'",
    ],
)
def test_summary_omits_possible_secrets(command):
    assert "swordfish" not in str(summarize_command(split_shell_words(command))).lower()


@given(st.lists(st.sampled_from([*"'\"\\;&|<>()#$`-/.= é", "sh", " -c ", "cd ", "flock ", "run"])))
def test_job_name_never_needs_quoting(parts):
    name = generate_job_name("".join(parts))
    assert name.replace("-", "").isalnum() and not name.startswith("-")
