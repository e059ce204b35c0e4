"""Who can make hopsum send a request, where it goes, and what it gives away."""

import base64
import hashlib
import json
import struct

import pytest
import stores
from mock_store import Reply, error

DIGEST = hashlib.sha256(b"data").hexdigest()
SIGNED = "?X-Amz-Credential=HUSH&X-Amz-Signature=HUSH"


def list_of(*names):
    return "".join(f"SHA256 ({name}) = {DIGEST}\n" for name in names).encode()


def overlay_of(backing):
    """An empty qcow2 image of 512 bytes over a raw file."""
    header = struct.pack(">4sIQIIQIIQ", b"QFI\xfb", 2, 128, len(backing), 9, 512, 0, 1, 512).ljust(72, b"\0")
    header += struct.pack(">II", 0xE2792ACA, 3) + b"raw"
    return (header.ljust(128, b"\0") + backing.encode()).ljust(1024, b"\0")


def test_a_list_sends_no_request_unless_it_is_allowed(shell, mock):
    mock.objects["b/p/f"] = b"data"
    names = ["s3://b/p/f", f"{mock.url}/b/p/f"]
    shell.write("list", list_of(*names))
    shell.write("respelt", list_of(f" {names[0]}", names[1].replace("/", "\\"), names[1].upper()))
    shell.write("names", "\n".join(names).encode())
    shell.write("tensors", list_of(names[0] + "#t"))
    shell.write("image", overlay_of(names[1]))
    shell.write("copy/f", b"data")
    for options in (
        "-c list",
        "-c list --ignore-missing",
        "--files-from names",
        "--tensors -c tensors",
        "--image qcow2 image",
    ):
        shell.fails(f"hopsum {options}", "give --allow-url")
    shell.fails("hopsum -c respelt", "FAILED")
    shell.fails(f"hopsum -c list --allow-url s3://b/p/other --allow-url {mock.url}/b/p/f2", "give --allow-url")
    shell.write("of-bucket", list_of(names[0]))
    shell("hopsum -c of-bucket --audit copy")
    assert mock.requests == []

    allowed = f"--allow-url s3://b/p --allow-url {mock.url}/b/"
    assert shell(f"hopsum -c list {allowed}").count(": OK") == 2
    assert shell(f"hopsum -a sha256 --files-from names {allowed}").count(DIGEST) == 2
    assert shell(f"hopsum --no-names --image qcow2 image {allowed}").strip() == shell.digest(b"data".ljust(512, b"\0"))


@pytest.mark.parametrize("scheme", ["s3", "http"])
def test_a_remote_list_names_what_lies_beside_it_and_nothing_local(shell, mock, other, scheme):
    top = "s3://b" if scheme == "s3" else f"{mock.url}/b"
    shell.write("local", b"data")
    mock.objects |= {
        "b/p/a b%41": b"data",
        "b/p/in/-": b"data",
        "b/secret": b"data",
        "b/p/in/-.sha256": DIGEST.encode(),
    }
    mock.objects["b/p/good"] = list_of("a b%41", "./in/-")
    assert shell(f"hopsum -c {top}/p/good {top}/p/in/-.sha256").count(": OK") == 3
    for name in "local", "-", shell.folder / "local", "../secret", f"{top}/secret", f"{top}/p/in/-", f"{other.url}/x":
        mock.objects |= {"b/p/list": list_of(name), "b/p/image": overlay_of(str(name))}
        assert ": OK" not in shell.fails(f"hopsum -c {top}/p/list", "FAILED")
        assert (
            shell.fails(f"hopsum --image qcow2 {top}/p/image --allow-backing {shell.folder}", "its backing file") == ""
        )
    assert other.requests == [] and "/b/secret" not in [request.path for request in mock.requests]
    mock.objects["b/p/list"] = list_of("../secret")
    assert shell(f"hopsum -c {top}/p/list --allow-url {top}") == f"{top}/secret: OK\n"


@pytest.mark.parametrize("command", ["-c list --audit", "--compare list"])
@pytest.mark.parametrize("names", [["s3://b/p/f", "s3://b/p/../f"], ["s3://b/p/../x/f", "s3://b/p/../x/g"]])
def test_an_audit_asks_for_no_listed_name_that_climbs_out(shell, mock, command, names):
    mock.objects |= {"b/p/f": b"data", "b/f": b"data"}
    shell.write("list", list_of(*names))
    shell.run(f"hopsum {command} s3://b/p/", 1)
    assert not [request.target for request in mock.requests if ".." in request.target]


def test_a_remote_index_names_only_what_lies_beside_it(shell, mock, other):
    for name in f"{other.url}/x", "../x", str(shell.folder / "x"):
        mock.objects["b/p/index.json"] = json.dumps({"weight_map": {"t": name}}).encode()
        shell.fails(f"hopsum --tensors {mock.url}/b/p/index.json", "hopsum:")
    assert other.requests == [] and all(request.path.startswith("/b/p/") for request in mock.requests)


def test_a_local_file_that_looks_like_a_url_is_reached_with_a_dot(shell, mock):
    shell.write("s3:/b/f", b"data")
    shell("hopsum ./s3://b/f > list; hopsum -c list; hopsum -r . > /dev/null")
    assert mock.requests == []
    shell.fails("hopsum s3://b/f", "404")


@pytest.mark.parametrize(
    "command",
    [
        "hopsum f -o {}",
        "hopsum f --write-map {}",
        "hopsum -r f --update -o {}",
        "hopsum-dedup find --lines f --output {}",
        "hopsum-dedup find --lines f --output-dir {}",
        "hopsum-dedup index f --index {}",
        "hopsum-dedup reclaim {}",
    ],
)
def test_nothing_is_written_to_a_bucket(shell, mock, command):
    shell.write("f", b"data\n")
    shell.fails(command.format("s3://b/out"), "only a local file")
    assert mock.requests == [] and [path.name for path in shell.folder.iterdir()] == ["f"]


def test_secrets_stay_out_of_all_output(shell, mock):
    mock.objects |= {"b/f": b"data", "b/same": b"data"}
    url = mock.url.replace("//", "//me:HUSH@")
    shell.write("list", list_of(f"{url}/b/f{SIGNED}", f"{url}/b/none{SIGNED}"))
    for command, status in {
        f"hopsum '{url}/b/f{SIGNED}' --json": 0,
        f"hopsum -r '{url}/b/f{SIGNED}' -o manifest --update": 0,
        f"hopsum '{url}/b/f{SIGNED}' --write-map map": 0,
        f"hopsum '{url}/b/f{SIGNED}' --check-map map --json": 0,
        f"hopsum-dedup find '{url}/b/f{SIGNED}' '{url}/b/same{SIGNED}'": 0,
        f"hopsum '{url}/b/none{SIGNED}' --json": 1,
        f"hopsum '{url}:99999/f{SIGNED}'": 1,
        f"hopsum --tensors '{url}/b/f{SIGNED}'": 1,
        f"hopsum -c '{url}/b/f{SIGNED}' --json": 1,
        "hopsum -c list --json": 1,
        f"hopsum -c list --json --allow-url {mock.url}": 1,
        f"hopsum --threads-typo='{url}/b/f{SIGNED}'": 2,
    }.items():
        assert "HUSH" not in "".join(shell.run(command, status)), command
    assert [path.name for path in shell.folder.iterdir() if b"HUSH" in path.read_bytes()] == ["list"]
    assert all(request.target.endswith(SIGNED) for request in mock.requests)
    assert {request.headers["Authorization"] for request in mock.requests} == {
        "Basic " + base64.b64encode(b"me:HUSH").decode()
    }
    # The manifest has the plain name, for which a fresh signature can be given.
    assert shell(f"hopsum -c manifest --allow-url '{mock.url}/b/f?sig=new'") == f"{mock.url}/b/f: OK\n"
    assert mock.requests[-1].target == "/b/f?sig=new"


def test_a_stores_error_is_not_quoted(shell, mock):
    shell.variables["AWS_SESSION_TOKEN"] = "HUSH"
    mock.answer = lambda request: error(403, "SignatureDoesNotMatch", str(request.headers))
    err = shell.run("hopsum s3://b/f", 1)[1]
    assert "SignatureDoesNotMatch" in err and "HUSH" not in err and stores.ACCESS_KEY not in err
    assert mock.requests[0].headers["X-Amz-Security-Token"] == "HUSH"


def test_urls_that_differ_only_in_their_secrets_are_different_files(shell, mock):
    mock.answer = lambda request: Reply(200, {}, request.target.encode())
    targets = ["/f?token=1", "/f?token=2", "/f"]
    lines = shell("hopsum -a sha256 " + " ".join(f"'{mock.url}{target}'" for target in targets)).splitlines()
    assert [line.split()[0] for line in lines] == [hashlib.sha256(target.encode()).hexdigest() for target in targets]
    assert len({line.split()[1] for line in lines}) == 3


def test_outputs_with_a_buckets_data_are_private(shell, mock):
    mock.objects["b/p/f"] = b"row\nrow\n"
    shell("hopsum s3://b/p/f --write-map map")
    shell("hopsum-dedup find --lines s3://b/p/ --output kept --save-digests digests --removed removed")
    shell("hopsum-dedup find --lines s3://b/p/ --output-dir out")
    assert shell("stat -c %a map kept digests removed out/f out").split() == ["600"] * 5 + ["700"]


def test_credentials_never_follow_a_redirect_to_another_host(shell, mock, other, large):
    shell.variables["AWS_SESSION_TOKEN"] = "HUSH"
    other.objects["b/f"] = large
    moves = {"/b/f": "moved", "/b/moved": f"{other.url}/b/f?sig=1"}
    mock.answer = lambda request: Reply(307, {"Location": moves[request.path]})
    for name in "s3://b/f", mock.url.replace("//", "//me:HUSH@") + "/b/f":
        assert shell(f"hopsum --no-names {name}").strip() == shell.digest(large)
    assert all("Authorization" in request.headers for request in mock.requests)
    for request in other.requests:
        assert not [name for name in request.headers if name.lower().startswith(("authorization", "x-amz"))]


def test_ranges_go_straight_to_where_a_redirect_led_until_that_expires(shell, mock, other, large):
    other.objects["f"] = large
    mock.answer = lambda request: Reply(302, {"Location": f"{other.url}/f?sig={request.number}"})
    assert shell(f"hopsum --no-names {mock.url}/f").strip() == shell.digest(large)
    assert len(mock.requests) == 1
    other.answer = lambda r: error(403, "Expired") if r.start > 0 and r.query["sig"] == "1" else other.honest(r)
    assert shell(f"hopsum --no-names {mock.url}/f").strip() == shell.digest(large)


@pytest.mark.parametrize(
    ("location", "words"), [("/loop", "more than 10 times"), ("file:///f", "no web address"), ("s3://b/f", "a bucket")]
)
def test_some_redirects_are_not_followed(shell, mock, location, words):
    mock.answer = lambda request: Reply(302, {"Location": location})
    shell.fails(f"hopsum {mock.url}/f", words)


def test_certificates_are_verified(shell, serve_securely, secure, large):
    secure.objects["b/f"] = large
    shell.variables["AWS_ENDPOINT_URL"] = secure.url
    for name in "s3://b/f", f"{secure.url}/b/f":
        shell.fails(f"hopsum {name}", "certificate")
    with serve_securely("elsewhere.invalid") as misnamed:
        shell.fails(f"SSL_CERT_FILE=ca.pem hopsum {misnamed.url}/b/f", "certificate")
    shell.fails("AWS_CA_BUNDLE=none.pem hopsum s3://b/f", "none.pem cannot be read")
    assert secure.requests == []
    for variable in "AWS_CA_BUNDLE", "SSL_CERT_FILE":
        assert (
            shell(f"{variable}=ca.pem hopsum --no-names s3://b/f {secure.url}/b/f").split() == [shell.digest(large)] * 2
        )


def test_a_cut_secure_connection_is_retried(shell, secure, large):
    secure.objects["f"] = large

    def answer(request):
        reply = secure.honest(request)
        reply.cut_after = 100_000 if request.number < 3 else None
        return reply

    secure.answer = answer
    assert shell(f"SSL_CERT_FILE=ca.pem hopsum --no-names {secure.url}/f").strip() == shell.digest(large)


def test_a_redirect_never_goes_from_https_to_http(shell, secure, mock):
    secure.answer = lambda request: Reply(301, {"Location": f"{mock.url}/f"})
    shell.fails(f"SSL_CERT_FILE=ca.pem hopsum {secure.url}/f", "from https to http")
    assert mock.requests == []


def test_proxies_are_used(shell, mock, other, secure, large):
    mock.objects["b/f"] = other.objects["b/f"] = secure.objects["b/f"] = large
    expected = shell.digest(large) + "\n"
    assert shell(f"http_proxy={other.url} no_proxy=127.0.0.1 hopsum --no-names s3://b/f") == expected
    assert other.requests == []
    mock.requests.clear()
    assert shell(f"http_proxy={other.url} hopsum --no-names s3://b/f") == expected
    assert mock.requests == [] and other.requests[0].target == f"{mock.url}/b/f"
    assert shell(f"HTTPS_PROXY={other.url} SSL_CERT_FILE=ca.pem hopsum --no-names {secure.url}/b/f") == expected
    assert other.requests[-1].method == "CONNECT"


def signer_of(request):
    """The access key and the region."""
    return tuple(request.headers["Authorization"].split("Credential=")[1].split("/")[0:3:2])


def test_aws_settings_are_followed(shell, mock, other):
    mock.objects["b/f"] = other.objects["b/f"] = b"data"
    keys = json.dumps({"Version": 1, "AccessKeyId": "dummy-of-process", "SecretAccessKey": "dummy"})
    shell.write("keys.json", keys.encode())
    shell.write("credentials", b"[work]\naws_access_key_id = dummy-of-file\naws_secret_access_key = dummy\n")
    config = f"[profile work]\nregion = eu-west-3\nendpoint_url = {other.url}\n"
    config += "[profile tool]\ncredential_process = cat keys.json\n"
    shell.write("config", config.encode())
    shell.variables |= {"AWS_CONFIG_FILE": "config", "AWS_SHARED_CREDENTIALS_FILE": "credentials"}
    shell("AWS_PROFILE=work hopsum s3://b/f")
    assert signer_of(mock.requests[-1]) == (stores.ACCESS_KEY, "us-east-1")
    for name in "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_REGION":
        del shell.variables[name]
    shell("AWS_PROFILE=tool AWS_DEFAULT_REGION=auto hopsum s3://b/f")
    assert signer_of(mock.requests[-1]) == ("dummy-of-process", "auto")
    shell(f"AWS_PROFILE=work AWS_ENDPOINT_URL_S3={other.url} hopsum s3://b/f")
    assert signer_of(other.requests[-1]) == ("dummy-of-file", "eu-west-3")
    shell.fails("AWS_PROFILE=typo hopsum s3://b/f", "no such profile")
    shell.fails("hopsum s3://b/f", "give --no-sign-request")
    shell("hopsum --no-sign-request s3://b/f")
    assert "Authorization" not in mock.requests[-1].headers


def test_a_bucket_in_another_region_is_found_once(shell, mock, large):
    mock.objects["b/f"] = large
    moved = Reply(301, {"x-amz-bucket-region": "eu-north-1"})
    mock.answer = lambda request: mock.honest(request) if signer_of(request)[1] == "eu-north-1" else moved
    shell("hopsum s3://b/f")
    assert [signer_of(request)[1] for request in mock.requests] == ["us-east-1"] + ["eu-north-1"] * 4
