"""The cron lines and timers of a test machine. Each command records its own start and end."""

from tests.support.recording import wait_until

# Name -> (user, duration in seconds, exit status). They all start at once.
CRON_JOBS = {
    "work-quick": ("root", 0, 0),
    "work-short": ("root", 2, 0),
    "work-long": ("root", 5, 0),
    "work-failing": ("root", 3, 3),
    "work-other": ("daemon", 4, 0),
    "work-personal": ("batch", 1, 0),
}
# Name -> (service settings, duration in seconds, state, exit code).
TIMER_JOBS = {
    "oneshot": ("Type=oneshot", 2, "success", 0),
    "simple": ("Type=simple", 3, "success", 0),
    "exec": ("Type=exec", 1, "success", 0),
    "oneshot-failing": ("Type=oneshot", 1, "failed", 3),
    "simple-failing": ("Type=simple", 2, "failed", 4),
}
# A shell would run the `touch` commands, and a terminal would obey the escape sequence.
SPECIAL_PATH = '/var/work/../work/a;touch injected;"b" é.log'
SPECIAL_COMMAND = f"""echo "it's \\$(touch injected)" '\\% é\x1b[31m\t' >> '{SPECIAL_PATH}'"""
SPECIAL_UNIT = r"it\x27s\x20\x24\x28touch\x20injected\x29:..-.."

_WORK_SCRIPT = """\
#!/bin/sh
start=$(date +%s.%N)
echo "output of $1"
sleep "$2"
echo "$start $(date +%s.%N)" >> "/var/work/$1"
exit "$3"
"""
_TIMER = "[Timer]\nOnCalendar=minutely\nAccuracySec=1ms\n[Install]\nWantedBy=timers.target\n"


def write_timer(machine, name, service, timer=_TIMER, directory="/etc/systemd/system"):
    machine.write_file(f"{directory}/{name}.service", service)
    machine.write_file(f"{directory}/{name}.timer", timer)


def install_workload(machine):
    """Define the jobs, and start `machine` in the time zone of Berlin."""
    machine.write_file("/usr/local/bin/work", _WORK_SCRIPT, 0o755)
    machine.get_path("/etc/localtime").unlink()
    machine.get_path("/etc/localtime").symlink_to("/usr/share/zoneinfo/Europe/Berlin")
    machine.get_path("/etc/systemd/system/anacron.service").symlink_to("/dev/null")
    machine.start()
    machine.run_script(
        "useradd -m -p '*' batch; useradd -m -p '*' viewer; install -d -m 1777 /var/work; "
        "systemctl stop cron; loginctl enable-linger batch"
    )
    lines = {"root": [f"* * * * * root {SPECIAL_COMMAND}\n"], "batch": []}
    for name, (user, seconds, status) in CRON_JOBS.items():
        command = (
            f"work {name.removeprefix('work-')} {seconds}.0 00{status} >> /var/work/{name}.log"
        )
        is_personal = user == "batch"
        line = f"* * * * * {'' if is_personal else user} /usr/local/bin/{command}\n"
        lines["batch" if is_personal else "root"].append(line)
    machine.write_file("/etc/cron.d/work", "".join(lines["root"]))
    machine.write_file("/tmp/batch.cron", "".join(lines["batch"]))
    services = {
        name: f"[Service]\n{settings}\nExecStart=/usr/local/bin/work {name} {seconds} {status}\n"
        for name, (settings, seconds, _, status) in TIMER_JOBS.items()
    }
    services |= {
        "timeout": "[Service]\nType=oneshot\nTimeoutStartSec=1\nExecStart=sleep 9\n",
        "condition": "[Unit]\nConditionPathExists=/absent\n[Service]\nExecStart=true\n",
        "exec-condition": "[Service]\nType=oneshot\nExecCondition=false\nExecStart=true\n",
        SPECIAL_UNIT: "[Unit]\nDescription=[red]$(x)\n[Service]\nType=oneshot\nExecStart=echo hi\n",
    }
    for name, service in services.items():
        write_timer(machine, name, service)
    user_service = "[Service]\nType=oneshot\nExecStart=/usr/local/bin/work user-timer 1 0\n"
    write_timer(machine, "user-timer", user_service, directory="/home/batch/.config/systemd/user")
    machine.run_script(
        "chown -R batch /home/batch; crontab -u batch /tmp/batch.cron; systemctl daemon-reload; "
        "systemctl start user@1000 cron; "
        "runuser -u batch -- env XDG_RUNTIME_DIR=/run/user/1000 "
        "systemctl --user enable --now user-timer.timer"
    )
    machine.run_command("systemctl", "enable", "--now", *(f"{name}.timer" for name in services))


def read_true_spans(machine, name):
    """Return the start and the end of each finished run, as the command itself recorded them."""
    path = machine.get_path(f"/var/work/{name.removeprefix('work-')}")
    lines = path.read_text().splitlines() if path.exists() else []
    return [tuple(map(float, line.split())) for line in lines]


def wait_for_first_runs(machine):
    names = [*CRON_JOBS, *TIMER_JOBS, "user-timer"]
    wait_until(lambda: all(read_true_spans(machine, name) for name in names), timeout=90)
    wait_until(lambda: not machine.run_command("pgrep", "-f", "^/usr/sbin/CRON", check=False))
    machine.run_command("journalctl", "--sync")
