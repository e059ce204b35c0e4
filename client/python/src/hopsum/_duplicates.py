"""Finding files that have the same content."""

from contextlib import closing
from dataclasses import dataclass
from typing import Unpack

from hopsum._errors import Error
from hopsum._job import FilterOptions, JobOptions, Paths, events_of, incomplete, jobs, logger, native_options
from hopsum._reports import first_lines
from hopsum._types import AnyPath


@dataclass
class DuplicateGroup:
    """Files, or folders, with the same content."""

    digest: bytes
    size: int
    """Of each."""
    paths: list[str]
    waste: int
    """The bytes that keeping only the first would free."""
    hosts: list[str]
    """The machine of each path, if the group comes from indexes alone."""


class DuplicateOptions(JobOptions, FilterOptions, total=False):
    against: Paths | None
    index: Paths | None
    save_digests: AnyPath | None
    folders: bool
    empty: bool


def find_duplicates(paths: Paths, **options: Unpack[DuplicateOptions]) -> list[DuplicateGroup]:
    """Groups the equal files in these files and folders, as `hopsum-dedup find` does, with the largest waste first.

    With `against`, each group is one file of that other data, and then the files of `paths` that equal it.
    """
    groups: list[DuplicateGroup] = []
    errors: list[Error] = []
    job, is_ok = jobs.find_duplicates(paths, native_options(options, DuplicateOptions)), False
    with closing(events_of(job, options.get("progress"))) as events:
        for event in events:
            match event:
                case "group", *fields:
                    groups.append(DuplicateGroup(*fields))
                case "failure", _, error:
                    errors.append(error)
                case "note", message:
                    logger.warning("%s", message)
                case "totals", is_ok, links, special_files:
                    if links or special_files:
                        logger.warning("skipped %d symbolic links and %d special files", links, special_files)
    if is_ok:
        return groups
    if len(errors) == 1 and not groups:
        raise errors[0]
    raise incomplete("\n".join(["not every file was compared", *first_lines("error", errors)]), groups, errors)
