"""The application state that routes depend on."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated

from fastapi import Depends, Request

import resight
from resight.api.monitor import Monitor
from resight.gallery.gallery import Gallery
from resight.options import WatchOptions
from resight.web.auth import AccessPolicy
from resight.web.jobs import JobManager


@dataclass
class AppState:
    gallery: Gallery
    access: AccessPolicy
    scanning: resight.Scanning
    device: str | None = None

    def __post_init__(self) -> None:
        self.jobs = JobManager(self.gallery.store)
        self.monitor = Monitor(self.gallery, replace(self.scanning, fps=WatchOptions.fps))

    def drop_forgotten_data(self) -> None:
        """Drop what the server holds in memory about entries that were just erased."""
        self.jobs.clear_finished()
        self.monitor.list_alerts()  # which drops those of erased reviews and entries

    def close(self) -> None:
        self.monitor.close()
        self.jobs.close()

    @cached_property
    def segmenter(self) -> resight.Segmenter:
        return resight.load_segmenter(device=self.device)


async def _get_app_state(request: Request) -> AppState:
    return request.app.state.app_state


AppStateDependency = Annotated[AppState, Depends(_get_app_state)]
