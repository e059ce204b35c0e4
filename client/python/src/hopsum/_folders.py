"""Folders that a daemon reads itself."""

import os
from collections.abc import Generator, Iterable
from itertools import takewhile
from typing import Literal, NamedTuple, TypeAlias, cast

from hopsum._errors import Error, InvalidArgumentError, UnavailableError, bad_response, error_for, prefixed
from hopsum._function import Function
from hopsum._responses import digest_of
from hopsum._retry import Fleet, Retry
from hopsum._types import AnyPath, Digest, FunctionOptions, check_names
from hopsum.v1 import hash_pb2 as pb

Patterns: TypeAlias = str | bytes | Iterable[str | bytes]
Kind: TypeAlias = Literal["file", "folder", "link", "special", "filtered", "unreadable"]

_KINDS = {number: cast(Kind, name.removeprefix("KIND_").lower()) for name, number in pb.Entry.Kind.items() if number}
_LINKS = {None: pb.LINKS_UNSPECIFIED, True: pb.LINKS_ALL, False: pb.LINKS_NONE}


class Entry(NamedTuple):
    """Something that a walk met."""

    path: str
    """From the folder walked, whose own is empty. Any other folder's ends in a slash."""
    kind: Kind
    size: int | None = None
    """Of a file."""
    digest: Digest | None = None
    target: str | None = None
    """Of a link that was not followed."""
    error: Error | None = None


class FolderOptions(FunctionOptions, total=False):
    include: Patterns
    exclude: Patterns
    follow_links: bool | None


class WalkOptions(FolderOptions, total=False):
    after: AnyPath | None
    digests: bool
    return_exceptions: bool


def hash_tree(fleet: Fleet, folder: AnyPath, options: FolderOptions) -> Digest:
    check_names(options, FolderOptions)
    message, function = _folder_message(folder, options), Function(**_function_options(options))
    fleet.check_same_storage([message.path])
    with prefixed(os.fsdecode(folder)):
        return Retry(fleet).run(lambda connection: connection.hash_tree(message, function))


def walk(fleet: Fleet, folder: AnyPath, options: WalkOptions) -> Generator[list[Entry], None, None]:
    """Gives the entries as they arrive, many at a time."""
    check_names(options, WalkOptions)
    chosen, after = _function_options(options), options.get("after")
    function = Function(**chosen) if options.get("digests", True) else None
    if chosen and not function:
        raise InvalidArgumentError(f"{next(iter(chosen))} has no effect without digests")
    request = pb.WalkRequest(
        folder=_folder_message(folder, options),
        function=function.message() if function else None,
        after=None if after is None else os.fsencode(after),
        versions=not function,
    )
    return _runs_of_entries(fleet, request, function, options.get("return_exceptions", False))


def _function_options(options: FolderOptions) -> FunctionOptions:
    return cast(
        FunctionOptions, {name: options.get(name) for name in FunctionOptions.__annotations__ if name in options}
    )


def _folder_message(path: AnyPath, options: FolderOptions) -> pb.Folder:
    def encoded(patterns: Patterns) -> list[bytes]:
        return [os.fsencode(each) for each in ([patterns] if isinstance(patterns, str | bytes) else patterns)]

    if (links := _LINKS.get(options.get("follow_links"))) is None:
        raise TypeError("follow_links is True, False or None")
    includes, excludes = encoded(options.get("include", ())), encoded(options.get("exclude", ()))
    return pb.Folder(path=os.fsencode(path), includes=includes, excludes=excludes, links=links)


def _runs_of_entries(
    fleet: Fleet, request: pb.WalkRequest, function: Function | None, return_exceptions: bool
) -> Generator[list[Entry], None, None]:
    """After a failure it goes on from the last entry."""
    fleet.check_same_storage([request.folder.path])
    retry = Retry(fleet)
    while True:
        try:
            with prefixed(os.fsdecode(request.folder.path)), retry.connection.call("Walk", pb.WalkResponse) as call:
                call.send(request.SerializeToString())
                for response in call.finish():
                    entries = [_entry_of(found, request.folder.path, function) for found in response.entries]
                    run = list(takewhile(lambda entry: return_exceptions or entry.error is None, entries))
                    error = entries[len(run)].error if len(run) < len(entries) else None
                    if run:
                        retry.note_progress()
                        request.after = os.fsencode(run[-1].path)
                        yield run
                    if error:
                        raise error
            return
        except UnavailableError as failure:
            retry.after(failure)


def _entry_of(found: pb.Entry, folder: bytes, function: Function | None) -> Entry:
    if (kind := _KINDS.get(found.kind)) is None:
        raise bad_response("an entry of no known kind")
    path = os.fsdecode(found.path) + ("/" if kind == "folder" and found.path else "")
    if found.HasField("failure"):
        whole = os.fsdecode(os.path.join(folder, found.path) if found.path else folder)
        return Entry(
            path, kind, error=error_for(found.failure.code, f"{whole}: {found.failure.message}", found.failure.remedy)
        )
    if kind != "file":
        return Entry(path, kind, target=os.fsdecode(found.target) if kind == "link" else None)
    if function is None:
        return Entry(path, kind, found.version.size_bytes)
    digest = digest_of(found.result, function)
    return Entry(path, kind, digest.size, digest)
