"""Submitting, listing and cancelling jobs with the commands of SLURM, PBS, Grid Engine and LSF.

A command that fails either refuses, or is busy. A busy one has said nothing about the job, which may have been
submitted or cancelled all the same.
"""

import contextlib
import dataclasses
import os
import re
import secrets
import signal
import string
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path

import psutil

_BUSY_WORDS = re.compile(
    r"timed? ?out|temporarily|again later|(server|controller|system) (is )?busy|not responding|standby mode"
    r"|(unable to|cannot|can't|could not|failed to) (contact|connect|reach|send message|establish)"
    r"|connection (refused|reset|failure)|communications? (connection )?(failure|error)|transport endpoint"
    r"|zero bytes were transmitted|unexpected message received|failed receiving gdi|commlib error"
    r"|end of file|premature end of message|LSF is down|please wait",
    re.IGNORECASE,
)
# From a host that may not submit, the commands go on to say that they cannot reach the controller.
_DENIED_WORDS = re.compile(r"denied|unauthori[sz]ed", re.IGNORECASE)
# "Submitted batch job 12", "12.server", "Your job 12 (...) has been submitted" and "Job <12> is submitted".
_SUBMITTED_ID = re.compile(r"\bjob <?(\d+)|^(\d+)(?:[.;]\S*)?$", re.IGNORECASE | re.MULTILINE)
_LISTED_ID = re.compile(r"\s*(\d+)\b")
_NOTHING_TO_LIST = re.compile(r"No (unfinished )?job found")
_PATIENCE = 60.0
"""Seconds. Less would notice a hung command sooner, and would give up on a slow one that was about to answer."""
_PATIENCE_AT_CLOSING = 8.0


class QueueError(Exception):
    """The message is the queue's own words."""


class RefusedError(QueueError):
    pass


class BusyError(QueueError):
    pass


@dataclasses.dataclass(frozen=True)
class _Dialect:
    submit: str
    cancel: str
    listing: tuple[str, ...]
    """Followed by a user's name, this prints a line for each of their jobs, which starts with the job's id."""
    ended: str | None = None
    """A pattern for the line of a job that is listed, but will do nothing more."""
    reads_stdin: bool = False


_DIALECTS = {
    "slurm": _Dialect("sbatch", "scancel", ("squeue", "--noheader", "--all", "--format=%i %o", "--user")),
    "pbs": _Dialect("qsub", "qdel", ("qstat", "-u"), ended=r"\s[CF]\s+\S+\s*$"),
    "sge": _Dialect("qsub", "qdel", ("qstat", "-u"), ended=r"\sEh?R?qw\s"),
    "lsf": _Dialect("bsub", "bkill", ("bjobs", "-w", "-u"), reads_stdin=True),
}


@dataclasses.dataclass(frozen=True)
class ListedJob:
    id: str
    line: str
    """It holds the tag of a job of ours."""
    has_ended: bool


def new_tag() -> str:
    """A name by which to find a job whose id was never heard. `qstat` shows only ten characters."""
    return "chain" + "".join(secrets.choice(string.ascii_lowercase + string.digits) for _ in range(5))


def sounds_busy(words: str) -> bool:
    return bool(_BUSY_WORDS.search(words)) and not _DENIED_WORDS.search(words)


class BatchSystem:
    def __init__(self, scheduler: str, scratch: Path) -> None:
        self._dialect = _DIALECTS[scheduler]
        self._scratch = scratch
        self.is_closing = False
        """Set when the command is ending, even from another thread, to cut the wait for an answer short."""

    @property
    def _patience(self) -> float:
        return _PATIENCE_AT_CLOSING if self.is_closing else _PATIENCE

    def submit(self, script: str, tag: str) -> str:
        """The new job's id."""
        path = self._scratch / f"{tag}.sh"
        path.write_text(script)
        if self._dialect.reads_stdin:
            output = self._run([self._dialect.submit], stdin=path)
        else:
            output = self._run([self._dialect.submit, str(path)])
        ids = [worded or bare for worded, bare in _SUBMITTED_ID.findall(output)]
        if not ids:
            raise BusyError(f"{self._dialect.submit} gave no job id: {output.strip()}")
        return ids[-1]  # A site's own notices come first.

    def list_jobs(self) -> list[ListedJob]:
        """All the user's jobs."""
        try:
            output = self._run([*self._dialect.listing, psutil.Process().username()])
        except RefusedError as error:
            if _NOTHING_TO_LIST.search(str(error)):
                return []
            raise
        ended = self._dialect.ended
        return [
            ListedJob(job_id[1], line, has_ended=bool(ended and re.search(ended, line)))
            for line in output.splitlines()
            if (job_id := _LISTED_ID.match(line))
        ]

    def cancel(self, ids: Sequence[str]) -> None:
        with contextlib.suppress(RefusedError):  # One of them had ended already.
            self._run([self._dialect.cancel, *ids])

    def _run(self, command: list[str], stdin: Path = Path(os.devnull)) -> str:
        # These variables filter what squeue lists.
        environment = {name: value for name, value in os.environ.items() if not name.startswith("SQUEUE_")}
        try:
            with stdin.open("rb") as given:
                process = subprocess.Popen(
                    command,
                    stdin=given,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.PIPE,
                    errors="replace",
                    env=environment,
                    start_new_session=True,  # Ctrl-C must not cut a submission short.
                )
        except BlockingIOError as error:  # A login node's limit on processes.
            raise BusyError(f"{command[0]}: {error.strerror}") from None
        except OSError as error:
            raise RefusedError(f"{command[0]}: {error.strerror}") from None
        with process:
            output, complaint = self._wait_for(process, command[0])
        # Some listings print nothing and succeed when the controller did not answer.
        if process.returncode == 0 and (output.strip() or not sounds_busy(complaint)):
            return output
        words = " ".join(f"{complaint} {output}".split())
        message = words if words.startswith(command[0]) else f"{command[0]}: {words or 'it failed and said nothing'}"
        was_killed = process.returncode < 0
        raise BusyError(message) if was_killed or sounds_busy(words) else RefusedError(message)

    def _wait_for(self, process: subprocess.Popen[str], program: str) -> tuple[str, str]:
        """Its output and its error output."""
        started = time.monotonic()
        while time.monotonic() - started < self._patience:
            with contextlib.suppress(subprocess.TimeoutExpired):
                return process.communicate(timeout=0.2)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        raise BusyError(f"{program}: no answer in {self._patience:g} s")
