"""Workers as jobs of a batch queue: keeping as many as there is work for, and replacing those that end.

dask-jobqueue's cluster classes lose track of a job of several workers that ends, of one that dies before it connects,
and of one whose submission timed out. So the count is kept here.
"""

import contextlib
import dataclasses
import math
import time
from collections.abc import Callable, Mapping

from chainsdask.core.errors import ChainsdaskError
from chainsdask.pipeline.clusters.backoff import Backoff
from chainsdask.pipeline.clusters.batch_systems import (
    BatchSystem,
    BusyError,
    ListedJob,
    QueueError,
    RefusedError,
    new_tag,
)
from chainsdask.pipeline.clusters.commands import RemoteWorkers, log_tail
from chainsdask.pipeline.clusters.job_scripts import job_script

_SECONDS_OF_DOUBT = 90.0
"""How long a job that may have ended, or may never have been submitted, holds its place while no listing can be had."""
_MOST_FAILED_STARTS = 3
_MOST_REFUSALS = 3
_SUBMITTED_AT_ONCE = 20
_TRIES_AT_CLOSING = 3


@dataclasses.dataclass
class _Job:
    name: str
    tag: str
    id: str | None = None
    """Unknown after a busy submission, until a listing shows the tag."""
    is_live: bool = True
    """Whether it counts toward the jobs that are wanted."""
    is_cancelled: bool = False
    is_connected: bool = False
    has_connected: bool = False
    doubted_since: float | None = None


class Queue:
    def __init__(
        self, workers: RemoteWorkers, system: BatchSystem, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._workers = workers
        self._system = system
        self._clock = clock
        # Ended jobs are kept too: a busy controller may take a job long after its submission was given up on.
        self._jobs: list[_Job] = []
        self._listing = Backoff(clock)
        self._submitting = Backoff(clock)
        self._cancelling = Backoff(clock)
        self._failed_starts = 0
        self._refusals = 0
        self._listing_trouble = ""
        self._submitting_trouble = ""

    @property
    def warnings(self) -> list[str]:
        return [trouble for trouble in (self._submitting_trouble, self._listing_trouble) if trouble]

    def tend(self, wanted: int, workers: Mapping[str, bool]) -> None:
        """Move toward `wanted` workers, given each connected worker's name and whether it is busy."""
        present = {_job_name(worker) for worker in workers}
        busy = {_job_name(worker) for worker, is_busy in workers.items() if is_busy}
        self._note_workers(present)
        live = self._live_jobs()
        profile = self._workers.profile
        most_jobs = max((profile.most_workers or 1) // profile.cores, 1)
        shortfall = min(math.ceil(wanted / profile.cores), most_jobs) - len(live)
        is_unaccounted = any(job.name not in present for job in live)
        if not is_unaccounted:
            self._listing_trouble = ""
        if shortfall <= 0 and all(job.id or job.is_connected for job in live):
            self._submitting_trouble = ""
        # One kind of command at a time: each may take so long that `workers` is out of date after it.
        if is_unaccounted and self._listing.is_due():
            self._check_jobs(present)
        elif shortfall > 0 and self._submitting.is_due():
            self._submit(min(shortfall, _SUBMITTED_AT_ONCE))
        elif shortfall < 0 and self._cancelling.is_due():
            idle = [job for job in live if job.id and job.name not in busy]
            waiting_first = sorted(idle, key=lambda job: job.name in present)
            self._cancel(waiting_first[:-shortfall])

    def close(self) -> list[str]:
        """Cancel every job. Returns the ids, or else the tags, of those that may be left."""
        for _ in range(_TRIES_AT_CLOSING):
            unheard_of = [job for job in self._jobs if job.id is None]
            if unheard_of:
                with contextlib.suppress(QueueError):
                    self._reconcile(self._system.list_jobs(), present=set())
            self._cancel([job for job in self._live_jobs() if job.id])
            if not self._live_jobs():
                break
            time.sleep(1)
        return [job.id or job.tag for job in self._live_jobs()]

    def _live_jobs(self) -> list[_Job]:
        return [job for job in self._jobs if job.is_live]

    def _note_workers(self, present: set[str]) -> None:
        if present:
            self._failed_starts = 0
        for job in self._jobs:
            was_connected = job.is_connected
            job.is_connected = job.name in present and not job.is_cancelled
            if job.is_connected:
                job.is_live = True
                job.has_connected = True
                job.doubted_since = None
            elif job.doubted_since is not None:
                if self._clock() - job.doubted_since > _SECONDS_OF_DOUBT:
                    job.is_live = False
            elif was_connected:
                # Its workers have gone. A nanny may be restarting them, or the job may have ended.
                job.doubted_since = self._clock()
                self._list_soon()

    def _list_soon(self) -> None:
        if not self._listing_trouble:
            self._listing.start_again()

    def _check_jobs(self, present: set[str]) -> None:
        try:
            listing = self._system.list_jobs()
        except QueueError as error:
            self._listing_trouble = f"the queue cannot list its jobs, and will be asked again ({error})"
            return
        finally:
            self._listing.wait_longer()
        self._listing_trouble = ""
        ended = self._reconcile(listing, present)
        failed = [job for job in ended if job.id and not job.has_connected]
        self._failed_starts += len(failed)
        if failed and not present and self._failed_starts >= _MOST_FAILED_STARTS:
            log = self._workers.log(failed[-1].name)
            raise ChainsdaskError(f"worker jobs end before they connect. The end of {log}:\n{log_tail(log)}")

    def _reconcile(self, listing: list[ListedJob], present: set[str]) -> list[_Job]:
        """Bring the jobs into line with the queue's listing. Returns those that have newly ended."""
        by_id = {listed.id: listed for listed in listing}
        ended = []
        stuck = []
        for job in self._jobs:
            if job.id is None:
                job.id = next((listed.id for listed in listing if job.tag in listed.line), None)
            if job.is_cancelled or job.name in present:
                continue
            listed = by_id.get(job.id or "")
            is_live = listed is not None and not listed.has_ended
            if job.is_live and not is_live:
                ended.append(job)
                if listed:
                    stuck.append(job)
            job.is_live = is_live
            job.doubted_since = None
        self._cancel(stuck)  # Grid Engine keeps a job that could not start until it is deleted.
        return ended

    def _submit(self, count: int) -> None:
        for _ in range(count):
            job = _Job(f"job{len(self._jobs) + 1}", new_tag())
            script = job_script(self._workers, job.name, job.tag)
            try:
                job.id = self._system.submit(script, job.tag)
            except BusyError as error:
                job.doubted_since = self._clock()
                self._submitting_trouble = f"the queue is busy, and will be asked again ({error})"
            except RefusedError as error:
                self._note_refusal(error)
                return
            self._jobs.append(job)
            self._list_soon()
            if job.id is None:
                self._submitting.wait_longer()
                return
            self._refusals = 0
            self._submitting = Backoff(self._clock)
            self._submitting_trouble = ""
            if self._system.is_closing:
                return

    def _note_refusal(self, error: RefusedError) -> None:
        """Once the queue has taken this script, a refusal is more likely a limit on the number of jobs than a fault."""
        if not self._live_jobs():
            self._refusals += 1
        was_accepted = any(job.id or job.has_connected for job in self._jobs)
        if not was_accepted or self._refusals >= _MOST_REFUSALS:
            raise ChainsdaskError(f"could not submit a worker job: {error}") from None
        self._submitting_trouble = f"the queue takes no more jobs for now, and will be asked again ({error})"
        self._submitting.wait_longer()

    def _cancel(self, jobs: list[_Job]) -> None:
        if not jobs:
            return
        try:
            self._system.cancel([job.id for job in jobs if job.id])
        except BusyError:
            self._cancelling.wait_longer()
            return
        self._cancelling = Backoff(self._clock)
        for job in jobs:
            job.is_live = False
            job.is_cancelled = True


def _job_name(worker: str) -> str:
    """The workers of a job of several are called job1-0, job1-1 and so on."""
    return worker.partition("-")[0]
