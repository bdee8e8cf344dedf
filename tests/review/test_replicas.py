"""The application as a cluster runs it: two replicas behind Serve's proxy, with their feedback on S3."""

import hashlib
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import requests

import gbray
from gbray.core import storage
from gbray.tracking import registry
from gbray.tracking.store import artifact_root, open_client


@pytest.fixture(scope="module")
def replicas(trained, s3, free_port, tmp_path_factory):
    """The address of the detector's feedback route."""
    port = free_port()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GBRAY_HOME", str(tmp_path_factory.mktemp("replicas")))
        patch.setenv("GBRAY_FEEDBACK", f"{s3}/two-replicas")
        # By default, Serve gives up on a proxy that a busy machine takes 15 s to start.
        patch.setenv("RAY_SERVE_PROXY_READY_CHECK_TIMEOUT_S", "60")
        client = open_client()
        run_id = client.create_run(client.create_experiment("served", artifact_root())).info.run_id
        registry.register(client, run_id, trained("detect"), "", {}, [])
        line = [sys.executable, Path(__file__).with_name("two_replicas.py"), str(port)]
        with subprocess.Popen(line, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:
            assert "ready\n" in server.stdout
            yield f"http://127.0.0.1:{port}/v1/models/detect/feedback"
            server.communicate()


def test_two_replicas_share_their_readings_and_lose_none(replicas, s3, manifest, tmp_path, read_csv):
    image = (manifest.parent / "phantom-050.png").read_bytes()

    def give(reader, note):
        fields = {"agree": "false", "label": "clear", "reader": reader, "note": note}
        answer = requests.post(replicas, fields, files={"image": image}, timeout=120)
        assert answer.status_code == 201, answer.text
        return answer.headers["X-Replica"]

    def notes(**query):
        answer = requests.get(replicas, query, headers={"Accept": "application/json"}, timeout=120)
        assert answer.ok and "X-Skipped-Count" not in answer.headers, answer.text
        return sorted((reading["reader"], reading["note"]) for reading in answer.json()["readings"])

    def change_and_look(reader):
        for note in ("first", "second", "last"):
            replica = give(reader, note)
            assert notes(reader=reader) == [(reader, note)]
        return replica

    readers = [f"reader {number}" for number in range(6)]
    with ThreadPoolExecutor(12) as pool:
        clicks = pool.map(give, ["clicks twice"] * 12, ["same"] * 12)
        changes = pool.map(change_and_look, readers)
        anonymous = pool.map(give, [""] * 6, ["same"] * 6)
        assert len({*clicks, *changes, *anonymous}) == 2
    assert notes() == [("", "same")] * 6 + [("clicks twice", "same")] + [(reader, "last") for reader in readers]

    names = storage.list_files(f"{s3}/two-replicas")
    assert len(names) == 13 and all(hashlib.sha256(image).hexdigest() in name for name in names)
    assert not any(b"phantom" in storage.read(f"{s3}/two-replicas/{name}") for name in names)

    summary = gbray.feedback("detect", manifest, out=tmp_path / "next")
    (row,) = (row for row in read_csv(summary.manifest) if row["reader_feedback"])
    assert (summary.readings["used"], row["label"], row["reader_feedback"]) == (13, "clear", "corrected")
