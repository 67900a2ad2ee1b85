"""Names, and groups of entries."""

import os
from typing import Annotated

from fastapi import APIRouter, Query

from resight.api.groups import GalleryGroup, Groups
from resight.web.schemas import catalog, requests, responses
from resight.web.state import AppStateDependency

router = APIRouter(tags=["People"])


@router.get("/people")
def list_people(
    query: Annotated[catalog.PeopleQuery, Query()], state: AppStateDependency
) -> catalog.PeopleResponse:
    page = state.gallery.catalog.list_people(query.q, limit=query.limit, cursor=query.cursor)
    return catalog.PeopleResponse(
        people=[
            catalog.PersonResponse(
                name=person.name,
                entries=person.entry_count,
                cover_id=person.cover_id,
                first_timestamp=person.first_time,
                last_timestamp=person.last_time,
            )
            for person in page.items
        ],
        total=state.gallery.catalog.count_people(query.q),
        next_cursor=page.next_cursor,
    )


@router.post("/name")
def set_name(request: requests.NameRequest, state: AppStateDependency) -> responses.NameResponse:
    """Give entries a person's name."""
    return responses.NameResponse(named=state.gallery.name(request.ids, request.person))


@router.post("/people/rename")
def rename_person(
    request: catalog.RenameRequest, state: AppStateDependency
) -> responses.NameResponse:
    """Rename a person, merge two, or remove a name."""
    named = state.gallery.rename_person(request.person, request.new_name)
    return responses.NameResponse(named=named)


@router.get("/groups")
def find_groups(
    query: Annotated[catalog.WindowQuery, Query()], state: AppStateDependency
) -> catalog.GroupsResponse:
    """The entries, clustered by identity. Names, merges and splits override the clustering."""
    grouping = Groups(state.gallery).find(**query.model_dump())
    return catalog.GroupsResponse(
        groups=list(map(_describe_group, grouping.groups)),
        entries=grouping.entry_count,
        brief_count=grouping.brief_count,
    )


@router.post("/groups/merge")
def merge_groups(
    request: catalog.MergeRequest, state: AppStateDependency
) -> catalog.CorrectionResponse:
    """Record that entries show one person, and name them."""
    entry_count = Groups(state.gallery).merge(request.ids, request.person)
    return catalog.CorrectionResponse(entries=entry_count)


@router.post("/groups/split")
def split_group(
    request: catalog.SplitRequest, state: AppStateDependency
) -> catalog.CorrectionResponse:
    """Record that some entries of a group show another person."""
    entry_count = Groups(state.gallery).split(request.ids, request.other_ids)
    return catalog.CorrectionResponse(entries=entry_count)


def _describe_group(group: GalleryGroup) -> catalog.GroupResponse:
    paths = {member.path for member in group.members}  # a video stands in for its camera
    return catalog.GroupResponse(
        ids=group.ids,
        person=group.person,
        is_corrected=group.is_corrected,
        best_view=catalog.EntryResponse.from_entry(group.best_view),
        cameras=[os.path.basename(name) if name in paths else name for name in group.cameras],
        first_timestamp=group.first_time,
        last_timestamp=group.last_time,
    )
