"""Background indexing jobs, which run one at a time and are recorded in the gallery."""

import json
import logging
import os
import re
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from resight.errors import ResightError
from resight.gallery import job_records
from resight.gallery.entries import EntryNotFoundError
from resight.gallery.store import Store
from resight.io.uploads import UPLOAD_DIRECTORY
from resight.results import Indexed
from resight.web.schemas.responses import AddResponse, JobStatus
from resight.web.warning_capture import collect_warnings

log = logging.getLogger(__name__)

type JobFunction = Callable[..., Indexed]  # takes `on_progress` and `on_commit`, as `index` does

_MAX_PENDING_JOBS = 100
_MAX_FINISHED_JOBS = 20
# An upload's virtual directory, as it is written in JSON. Its user knows only the file name.
_UPLOAD_DIRECTORY_PATTERN = re.compile(
    re.escape(json.dumps(os.path.join(UPLOAD_DIRECTORY, "@", ""))[1:-1]).replace("@", "[0-9a-f]+")
)


class _StoppedError(Exception):
    pass


class JobManager:
    def __init__(self, store: Store) -> None:
        self._store = store
        stored_jobs = map(JobStatus.model_validate_json, job_records.read_jobs(store))
        self._jobs = {job.id: job for job in stored_jobs}
        for job in self._jobs.values():
            job.state = job.state if job.is_finished else "interrupted"
        self._last_id = max(self._jobs, default=0)
        self._cancelled_ids: set[int] = set()
        self._is_closing = False
        self._lock = threading.Lock()
        self._executor = ThreadPoolExecutor(1)

    def start_job(self, path: str, function: JobFunction) -> JobStatus:
        with self._lock:
            if sum(not job.is_finished for job in self._jobs.values()) >= _MAX_PENDING_JOBS:
                raise ResightError(
                    f"{_MAX_PENDING_JOBS} additions are waiting: let some finish first"
                )
            self._drop_finished(keep_count=_MAX_FINISHED_JOBS)
            self._last_id += 1
            job = JobStatus(id=self._last_id, path=path, created_at=time.time())
            self._save_job(job)
            self._jobs = self._jobs | {job.id: job}  # replaced, because readers take no lock
        self._executor.submit(self._run_job, job, function)
        return job

    def list_jobs(self) -> list[JobStatus]:
        return list(self._jobs.values())

    def get_job(self, job_id: int) -> JobStatus:
        if job := self._jobs.get(job_id):
            return job
        raise EntryNotFoundError(f"there is no job {job_id}")

    def stop_job(self, job_id: int) -> JobStatus:
        job = self.get_job(job_id)
        with self._lock:
            self._cancelled_ids.add(job_id)
            if job.state == "waiting":
                job.state = "stopped"
                self._save_job(job)
        return job

    def clear_finished(self) -> None:
        """Drop the finished jobs. Their paths and warnings can contain a person's name."""
        with self._lock:
            self._drop_finished(keep_count=0)

    def close(self) -> None:
        self._is_closing = True
        self._executor.shutdown()

    def _drop_finished(self, keep_count: int) -> None:
        newest_first = [job.id for job in reversed(self._jobs.values()) if job.is_finished]
        if dropped_ids := newest_first[keep_count:]:
            job_records.delete_jobs(self._store, dropped_ids)
            self._jobs = {key: job for key, job in self._jobs.items() if key not in dropped_ids}

    def _save_job(self, job: JobStatus) -> None:
        job_records.write_job(self._store, job.id, job.model_dump_json())

    def _run_job(self, job: JobStatus, function: JobFunction) -> None:
        def report_progress(done: float, total: int) -> None:
            if self._is_closing or job.id in self._cancelled_ids:
                raise _StoppedError
            job.done, job.total = max(job.done, done), total

        def record_commit(entry_count: int, file_count: int) -> None:
            job.kept_entries, job.kept_files = entry_count, file_count
            self._save_job(job)

        with self._lock:
            if job.is_finished:
                return
            job.state = "running"
        outcome: dict[str, object]
        try:
            report_progress(0, 0)
            with collect_warnings() as warnings:
                indexed = function(on_progress=report_progress, on_commit=record_commit)
            result = AddResponse(**vars(indexed), warnings=warnings)
            outcome = {"state": "done", "done": job.total, "result": result}
        except _StoppedError:
            outcome = {"state": "stopped" if job.id in self._cancelled_ids else "interrupted"}
        except (ResightError, OSError) as error:
            outcome = {"state": "failed", "error": str(error)}
        except Exception as error:
            log.exception("adding %s failed: %r", job.path, error)
            outcome = {"state": "failed", "error": f"an unexpected error: {error!r}"}
        document = job.model_copy(update=outcome).model_dump_json()
        finished = JobStatus.model_validate_json(_UPLOAD_DIRECTORY_PATTERN.sub("", document))
        with self._lock:
            try:
                self._save_job(finished)  # first, so that a later `forget` erases the record
            finally:
                self._jobs = self._jobs | {job.id: finished}
