import pytest
from starlette.applications import Starlette
from starlette.responses import PlainTextResponse
from starlette.routing import Route
from starlette.testclient import TestClient

from gbray.serving import access


@pytest.fixture
def keyless():
    async def count(request):
        return PlainTextResponse(str(len(await request.body())))

    guarded = access.Guard(Starlette(routes=[Route("/", count, methods=["POST"])]), "", lambda path: False)
    return TestClient(guarded, "http://127.0.0.1:8000")


def test_without_a_key_only_local_callers_and_the_own_page_are_answered(keyless):
    for headers, status in [
        ({}, 200),
        ({"Host": "localhost:9000", "Origin": "http://localhost:9000"}, 200),
        ({"Host": "[::1]:8000"}, 200),
        ({"Origin": "https://other.example"}, 403),
        ({"Host": "other.example:8000"}, 403),
    ]:
        assert keyless.post("/", headers=headers).status_code == status


def test_without_a_key_a_proxy_serves_its_own_machine_alone(keyless):
    page = {"X-Forwarded-Host": "localhost:8443", "Origin": "https://localhost:8443"}
    for headers, status in [
        (page | {"X-Forwarded-For": "127.0.0.1"}, 200),
        ({"Forwarded": 'for="[::1]:4711";proto=https'}, 200),
        (page | {"X-Forwarded-For": "127.0.0.1, 192.0.2.7"}, 403),
        ({"X-Real-IP": "192.0.2.7"}, 403),
        ({"Forwarded": "for=192.0.2.7;proto=https"}, 403),
        ({"X-Forwarded-Host": "other.example", "Origin": "https://other.example"}, 403),
        (page | {"Host": "other.example"}, 403),
    ]:
        assert keyless.post("/", headers=headers).status_code == status, headers


def test_an_upload_of_unstated_length_is_cut_off_at_the_limit(keyless, monkeypatch):
    monkeypatch.setattr(access, "MAX_UPLOAD_BYTES", 100)
    assert [keyless.post("/", content=iter([b"x" * size])).status_code for size in (100, 101)] == [200, 413]


@pytest.mark.parametrize("key", ["", " "])
def test_another_address_than_loopback_needs_a_key(command, key):
    done = command("gbray", "serve", "--host", "0.0.0.0", GBRAY_API_KEY=key)
    assert (done.returncode, "needs a key" in done.stderr, "Traceback" in done.stderr) == (2, True, False)
