"""The state of a host that is in no file: its clock, processes, active timers and log access."""

import re
import shlex
from datetime import UTC, datetime
from typing import NamedTuple

from pyscheduler.errors import SourceError
from pyscheduler.sources.host.logs import journal
from pyscheduler.sources.host.shell import Shell

# Each line is `key=value`, or a timer of the preceding `manager`.
_COMMON_SCRIPT = """\
exec 2>/dev/null
echo "now=$(date +%s)"
echo "localtime=$(readlink {root}/etc/localtime)"
for directory in {root}/var/log/journal/* {root}/run/log/journal/*; do
    [ -d "$directory" ] && echo has_journal=1 || continue
    for path in "$directory" "$directory/system.journal"; do
        [ -e "$path" ] && [ ! -r "$path" ] && echo is_journal_denied=1
    done
done
command -v journalctl >/dev/null && echo has_journalctl=1 &&
    [ -n "$({journal_probe})" ] && echo can_read_journal=1
"""
_LIVE_SCRIPT = """\
uid=$(id -u) && echo "uid=$uid"
echo "user=$(id -un)"
echo "home=$HOME"
read -r name </proc/sys/kernel/hostname && echo "host_name=$name"
read -r boot_id </proc/sys/kernel/random/boot_id && echo "boot_id=$boot_id"
read -r uptime _ </proc/uptime && echo "uptime=$uptime"
if [ -r /proc/1/comm ]; then
    grep -qsxE 'crond?|busybox' /proc/[0-9]*/comm && echo cron_running=1 || echo cron_running=0
fi
list_timers() {
    timers=$(TZ=UTC LC_ALL=C systemctl "--$1" list-timers --no-legend --no-pager --full) &&
        echo "manager=$1" && printf '%s\\n' "$timers"
}
[ -d /run/systemd/system ] && list_timers system
export XDG_RUNTIME_DIR="/run/user/$uid"
[ -S "$XDG_RUNTIME_DIR/systemd/private" ] && list_timers user
"""
_TIMER_LINE = re.compile(
    r"\s*(?:\w+ (\d{4}-\d\d-\d\d \d\d:\d\d:\d\d) UTC )?.*?(\S+\.timer)(?:\s+(\S+))?\s*"
)


class HostFacts(NamedTuple):
    """Beneath another root, only the fields up to `can_read_journal` are known."""

    now: float
    localtime_target: str
    has_journal: bool
    is_journal_denied: bool  # by the permissions of its files
    has_journalctl: bool
    can_read_journal: bool  # the system's, which has cron's messages
    uid: int | None
    user: str
    home: str
    host_name: str
    boot_id: str
    boot_time: float | None
    is_cron_running: bool | None  # None if other users' processes are hidden
    # `system` or `user` -> active timer -> next elapse. A manager that does not answer is absent.
    active_timers: dict[str, dict[str, float | None]]


def read_facts(shell: Shell, root: str) -> HostFacts:
    # Without access, journalctl shows the user's own entries and reports no error.
    probe = journal.build_command(root, "--lines=1", "--output=json", "_UID=0")
    script = _COMMON_SCRIPT.format(root=shlex.quote(root), journal_probe=probe)
    return parse_facts(shell.run_script(f"{script}{'' if root else _LIVE_SCRIPT}:"))


def parse_facts(reply: bytes) -> HostFacts:
    values: dict[str, str] = {}
    active_timers: dict[str, dict[str, float | None]] = {}
    for line in reply.decode(errors="surrogateescape").split("\n"):
        if match := re.fullmatch(r"(\w+)=(.*)", line):
            values[match[1]] = match[2]
            if match[1] == "manager":
                active_timers[match[2]] = {}
        elif "manager" in values and (match := _TIMER_LINE.fullmatch(line)):
            next_elapse = match[1] and datetime.fromisoformat(match[1]).replace(tzinfo=UTC)
            active_timers[values["manager"]][match[2]] = (
                next_elapse.timestamp() if next_elapse else None
            )
    if not values.get("now", "").isdecimal():
        raise SourceError("`date +%s` failed on the host")
    now = int(values["now"])
    return HostFacts(
        now=now,
        localtime_target=values.get("localtime", ""),
        has_journal="has_journal" in values,
        is_journal_denied="is_journal_denied" in values,
        has_journalctl="has_journalctl" in values,
        can_read_journal="can_read_journal" in values,
        uid=int(values["uid"]) if "uid" in values else None,
        user=values.get("user", ""),
        home=values.get("home", ""),
        host_name=values.get("host_name", ""),
        boot_id=values.get("boot_id", "").replace("-", ""),
        boot_time=now - float(values["uptime"]) if "uptime" in values else None,
        is_cron_running=values["cron_running"] == "1" if "cron_running" in values else None,
        active_timers=active_timers,
    )
