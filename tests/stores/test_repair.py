"""hopsum-repair takes its bytes from buckets and the web."""

import os
import threading

import pytest
from mock_store import Reply, error

CHUNK = 8192
DAMAGED = range(50 * CHUNK, 1100 * CHUNK, 130 * CHUNK)


def with_rot(content, offsets):
    changed = bytearray(content)
    for offset in offsets:
        changed[offset] ^= 1
    return bytes(changed)


def damage_image(shell, content):
    shell.write("good", content)
    shell("hopsum good --write-map map")
    shell.write("disk", with_rot(content, DAMAGED))


def test_only_the_damaged_ranges_are_fetched_and_side_by_side(shell, mock, large):
    damage_image(shell, large)
    mock.objects["b/disk"] = large
    all_at_once = threading.Barrier(len(DAMAGED), timeout=30)

    def answer(request):
        if request.start > 0:
            all_at_once.wait()
        return mock.honest(request)

    mock.answer = answer
    shell(f"hopsum-repair disk --map map --from {mock.url}/b/disk; cmp disk good")
    assert sorted((each.start, len(each.range)) for each in mock.requests) == [(at, CHUNK) for at in [0, *DAMAGED]]


@pytest.mark.parametrize("fault", ["gone", "wrong bytes", "fails midway", "changes midway"])
def test_the_next_source_makes_up_for_a_bad_server(shell, mock, large, fault):
    damage_image(shell, large)
    mock.objects |= {"b/bad": with_rot(large, DAMAGED[::2]), "b/good": large}

    def answer(request):
        if request.path == "/b/bad" and fault == "gone":
            return error(404, "NoSuchKey")
        if request.path == "/b/bad" and request.start > 0 and fault != "wrong bytes":
            return error(503, "SlowDown") if fault == "fails midway" else error(412, "PreconditionFailed")
        return mock.honest(request)

    mock.answer = answer
    repair = f"hopsum-repair disk --map map --patience 0 --from {mock.url}/b/bad"
    shell.fails(repair, "/b/bad: " if fault == "gone" else f"NOT REPAIRED at offset {DAMAGED[0]}, length 8192")
    shell(f"{repair} --from s3://b/good; cmp disk good")


def test_a_server_with_no_ranges_is_read_in_order_and_its_secrets_are_not_shown(shell, mock, large):
    damage_image(shell, large)
    mock.answer = lambda request: Reply(200, {}, large) if request.query == {"token": "secret"} else error(403, "No")
    address = mock.url.replace("//", "//me:secret@")
    out, err = shell.run(f"hopsum-repair disk --map map --from {address}/x --from {address}/disk?token=secret", 0)
    shell("cmp disk good")
    assert "/x: " in err and "secret" not in out + err


FILES = {"large": None, "sub/a b%20#?é": b"odd", "sub/gone": b"gone", "sound": b"sound"}


def damage_folder(shell, large):
    for name, content in FILES.items():
        shell.write(f"data/{name}", content or large)
    shell("cp -a data good; hopsum -r data -o list --update; rm data/sub/gone")
    for name in list(FILES)[:2]:
        status = os.stat(shell.folder / "data" / name)
        shell.write(f"data/{name}", with_rot(FILES[name] or large, [1]))
        os.utime(shell.folder / "data" / name, ns=(status.st_atime_ns, status.st_mtime_ns))


def test_a_folder_is_repaired_from_the_web(shell, mock, large):
    damage_folder(shell, large)
    mock.objects = {f"mirror/{name}": content or with_rot(large, [5 << 20]) for name, content in FILES.items()}
    mock.objects["mirror/list"] = (shell.folder / "list").read_bytes()
    address = mock.url.replace("//", "//me:secret@")
    out = shell(f"hopsum-repair --manifest list --from {address}/mirror --restore-missing 2>&1")
    assert "data/large: repaired from several copies" in out and "secret" not in out
    assert shell("hopsum -c list --quiet; stat -c %a data/sub/gone") == "600\n"
    shell(f"echo edit >data/sound; hopsum-repair --manifest {address}/mirror/list --from {address}/mirror/ --sync")
    shell("cmp data/sound good/sound")


def test_a_real_store_repairs_both(minio, large):
    damage_folder(minio, large)
    minio("rclone copy good store:repairs/backup/data")
    minio("hopsum-repair --manifest list --from s3://repairs/backup --restore-missing; hopsum -c list")
    minio.write("disk", with_rot(large, DAMAGED))
    minio("hopsum good/large --write-map map; hopsum-repair disk --map map --from s3://repairs/backup/data/large")
    minio("cmp disk good/large")
