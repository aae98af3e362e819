"""The config template of `pysched init`. It keeps using any existing store."""

import json
import os
from pathlib import Path

from pyscheduler.config.local_timezone import get_local_timezone
from pyscheduler.config.paths import CONFIG_FILE_NAME, get_user_directory
from pyscheduler.errors import PyschedError

_TEMPLATE = """\
# The jobs that pysched shows and forecasts. Check this file with `pysched validate`.
# Paths in it are relative to it.

# The time zone of schedules and displayed times. Use the same one as your cron.
timezone: {zone}

{store}

# Runs and their logs are kept forever, unless you set a retention period:
# keep: 90d

# Default values for every job.
defaults:
  external: true  # cron, systemd or CI starts the job, and `pysched exec` records it
  # To have `pysched daemon` start a job instead, give it a `command` and `external: false`.

# Examples, to be replaced. Give each job the name that you give `pysched exec`:
#   15 2 * * *  pysched exec -c /path/to/this/file backup -- /usr/local/bin/backup
jobs:
  backup:
    description: Nightly dump of the database
    schedule: "15 2 * * *"  # cron syntax, in quotes
    grace: 10m              # late if not started within this time
    tags: [db]

  verify:
    depends_on: [backup]    # no schedule: it is expected when backup finishes
    tags: [db]

  sync:
    schedule: {{every: 4h}}
"""


def write_config_template(config: str | None, store: str | None) -> tuple[Path, Path | None]:
    """Write the template. Return its path, and its store path or None for the default store."""
    path = Path(config or os.environ.get("PYSCHED_CONFIG") or CONFIG_FILE_NAME)
    store_path = Path(store).absolute() if store else _find_existing_user_store()
    line = f"store: {json.dumps(str(store_path), ensure_ascii=False)}"
    store_lines = f"# Where runs are recorded.\n{line if store_path else 'store: .pysched/runs.db'}"
    try:
        text = _TEMPLATE.format(zone=str(get_local_timezone()), store=store_lines).encode()
        if not path.parent.exists():
            path.parent.mkdir(parents=True)
        with path.open("xb") as file:
            file.write(text)
    except FileExistsError:
        raise PyschedError(
            f"{path} already exists; edit it, or choose another path with -c"
        ) from None
    except OSError as error:
        raise PyschedError(f"{path} cannot be written: {error.strerror}") from None
    except UnicodeError:
        message = f"the store path {str(store_path)!r} is not UTF-8; choose another with --store"
        raise PyschedError(message) from None
    return path, store_path


def _find_existing_user_store() -> Path | None:
    """Return the store that `exec` and `import` write to without a config, if it exists."""
    store = get_user_directory("data") / "runs.db"
    return store if store.exists() else None
