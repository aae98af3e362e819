"""Keep an imported config as private as its sources: names and descriptions may quote secrets."""

import os
import re
import stat

from pyscheduler.importers.results import ImportResult


def has_private_source(import_result: ImportResult) -> bool:
    """Return whether a job comes from a file that not every user may read, or from stdin."""
    files = {re.sub(r":[0-9]+$", "", job.location) for job in import_result.jobs}
    files |= import_result.service_files
    return not all(os.path.isfile(file) and os.stat(file).st_mode & stat.S_IROTH for file in files)


def restrict_to_owner(file: int | os.PathLike[str]) -> bool:
    """Remove the group's and others' access to a regular `file`. Return whether they had any."""
    mode = os.stat(file).st_mode
    if is_shared := bool(stat.S_ISREG(mode) and mode & 0o077):
        os.chmod(file, mode & 0o700)
    return is_shared
