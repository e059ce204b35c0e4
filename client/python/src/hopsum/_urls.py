"""`hash_file` and `hash_checkpoint` of a URL, which the library's jobs read."""

from contextlib import closing
from urllib.parse import unquote

from hopsum._job import events_of, jobs, logger, native_options
from hopsum._tensor_digests import TensorDigests
from hopsum._types import AnyPath, Digest, UrlOptions, make_digest


def hash_url(url: AnyPath, options: UrlOptions) -> Digest:
    digests, _ = _run(jobs.hash_url(url, native_options(options, UrlOptions, server=False)))
    (digest,) = digests.values()
    return digest


def hash_checkpoint_at(url: AnyPath, options: UrlOptions) -> TensorDigests:
    digests, usage = _run(jobs.hash_checkpoint(url, native_options(options, UrlOptions, server=False)))
    # Each is named as in a manifest, CHECKPOINT#TENSOR.
    tensors = TensorDigests({unquote(name.rpartition("#")[2]): bytes(digest) for name, digest in digests.items()})
    tensors.size, tensors.usage = sum(digest.size for digest in digests.values()), usage
    return tensors


def _run(job: "jobs.Job") -> tuple[dict[str, Digest], dict[str, int]]:
    """Gives the digests by name, and what each back end hashed."""
    digests, usage = {}, {}
    with closing(events_of(job, None)) as events:
        for event in events:
            match event:
                case "digest", name, *fields:
                    digests[name] = make_digest(*fields)
                case "failure", _, error:
                    raise error
                case "note", message:
                    logger.warning("%s", message)
                case "totals", totals:
                    usage = totals["usage"]
    return digests, usage
