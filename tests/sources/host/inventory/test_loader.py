import time


def get_hold_reason(root, name):
    with root.project.workspace.open_forecaster() as forecaster:
        hold = forecaster.snapshot.find_hold_at(name, time.time())
    return hold and hold.event.note


def test_finds_every_kind_of_job(root):
    root.write_file("/etc/passwd", "ann:x:1000:1000::/home/ann:/bin/sh\n")
    root.write_file("/etc/crontab", "17 * * * * root cd / && run-parts --report /srv/hourly\n")
    root.write_file("/srv/hourly/tidy", "", mode=0o755)
    root.write_file("/etc/cron.d/it's $(x) *", "\ufeff0 2 * * * root /opt/dump\r\n")
    root.write_file("/etc/cron.d/old~", "0 2 * * * root /opt/old\n")
    root.write_file("/etc/anacrontab", "7 10 weekly.check /opt/check\n")
    root.write_file("/var/spool/cron/crontabs/ann", "@reboot /opt/start\n")
    root.write_file("/var/lib/systemd/linger/ann", "")
    root.write_file("/home/ann/.config/systemd/user/mail.timer", "[Timer]\nOnCalendar=hourly\n")
    root.add_symlink(
        "/home/ann/.config/systemd/user/timers.target.wants/mail.timer", "../mail.timer"
    )
    root.write_file("/opt/app/linked.timer", "[Timer]\nOnCalendar=daily\nUnit=prune.service\n")
    root.add_symlink("/etc/systemd/system/linked.timer", "/opt/app/linked.timer")
    root.write_file("/usr/lib/systemd/system/prune.service", "[Service]\nUser=web\n")
    root.write_file("/usr/lib/systemd/system/unused.timer", "[Timer]\nOnCalendar=daily\n")
    root.add_symlink("/etc/systemd/system/masked.timer", "/dev/null")
    assert {name: job.owner for name, job in root.sync_jobs().items()} == {
        "run-parts-hourly": "root",
        "hourly-tidy": "root",
        "dump": "root",
        "weekly-check": "root",
        "start": "ann",
        "mail": "ann",
        "prune": "web",
    }


def test_disabled_timer_is_held_until_it_is_enabled(root):
    root.add_timer("prune", is_enabled=False)
    root.sync_jobs()
    assert get_hold_reason(root, "prune") == "prune.timer is disabled"
    root.add_timer("prune")
    root.sync_jobs()
    assert get_hold_reason(root, "prune") is None


def test_timer_and_line_with_one_name_get_stable_names(root):
    root.write_file("/etc/crontab", "0 2 * * * root certbot\n")
    root.sync_jobs()
    root.add_timer("certbot")
    root.add_timer("backup")
    root.write_file("/etc/cron.d/backup", "0 2 * * * root backup\n")
    expected_tags = {
        "certbot": "/etc/crontab",
        "certbot-timer": "systemd",
        "backup": "systemd",
        "backup-root": "cron.d/backup",
    }
    for _ in range(2):
        assert {name: job.tags[0] for name, job in root.sync_jobs().items()} == expected_tags


def test_line_takes_the_name_of_its_imported_job_but_not_of_a_runners(root):
    root.write_file("/etc/crontab", "0 2 * * * root /opt/dump\n0 3 * * * root /opt/report\n")
    jobs_yaml = """jobs:
      renamed:
        external: true
        description: /opt/dump
        schedule: {cron: "0 2 * * *", dialect: debian}
      report: {command: "true"}
    """
    root.project.write_config(root.settings, jobs_yaml)
    jobs = root.sync_jobs()
    assert {name: job.source for name, job in jobs.items()} == {
        "renamed": "remote",
        "report": None,
        "report-root": "remote",
    }


def test_invalid_line_is_a_warning_and_the_rest_syncs(root):
    root.write_file("/etc/crontab", "61 2 * * * root /opt/secret\n0 2 * * * root /opt/dump\n")
    root.write_file("/etc/cron.d/binary", b"\0\1")
    warnings = root.project.sync_once().status.warnings
    assert [warning.split(" ")[0] for warning in sorted(warnings)] == [
        "/etc/cron.d/binary:",
        "/etc/crontab:1",
    ]
    assert list(root.sync_jobs()) == ["dump"]


def test_lines_that_differ_only_in_an_argument_keep_their_names(root):
    lines = [f"0 2 * * * root /opt/dump -d {name}\n" for name in ("A", "B", "C")]
    root.write_file("/etc/crontab", lines[1])
    root.sync_jobs()
    root.write_file("/etc/crontab", "".join(lines))
    assert root.sync_jobs()["dump"].location == "/etc/crontab:2"
