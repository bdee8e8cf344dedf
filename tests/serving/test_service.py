import base64
import csv
import io
import json
import os
import re
import select
import shutil
import socket
import subprocess
import sys
import time
import unicodedata
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import replace
from http.client import HTTPConnection
from pathlib import Path
from threading import Event
from urllib.parse import quote, unquote

import cv2
import numpy as np
import psutil
import pytest
import requests
from PIL import Image
from urllib3 import encode_multipart_formdata

from gbray.data.pixels.images import encode_png, read_image
from gbray.tasks.weights import Weights

CLIENTS = Path(__file__).parents[2] / "serve"


def wait_for(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.2)


@pytest.mark.parametrize("task", ["detect", "classify", "mil"])
def test_http_gives_pythons_prediction_and_explanation(service, trained, scan, task):
    expected = trained(task).explain(*scan, regions=3, alpha=0.3)
    answer = service.post(task, "explain", *scan, regions=3, alpha=0.3).json()
    for said in (service.post(task, "predict", *scan).json(), answer["prediction"]):
        assert (said["model"], said["version"], said["label"]) == (task, 1, expected.prediction.label)
        assert said["probabilities"] == pytest.approx(expected.prediction.probabilities, abs=1e-4)
    assert [one["box"] for one in answer["regions"]] == [one.box for one in expected.explanations[0].regions]
    assert answer["faithfulness"] == pytest.approx(vars(expected.explanations[0].faithfulness), abs=1e-3)
    png = service.post(task, "explain", *scan, {"Accept": "image/png"}, regions=3, alpha=0.3)
    assert (png.headers["Content-Type"], png.headers["X-Model-Version"]) == ("image/png", "1")
    assert png.content == base64.b64decode(answer["overlay"])
    assert np.abs(read_image(png.content).astype(int) - expected.overlay).max() <= 4


def test_http_gives_outlines_millimetres_and_the_mask(service, trained, scan):
    expected = trained("segment").predict(scan[0], spacing=0.25)
    (region,) = service.post("segment", "predict", scan[0], spacing=0.25).json()["regions"]
    assert (region["unit"], region["area"]) == ("mm", pytest.approx(expected.regions[0].area, rel=0.01))
    png = service.post("segment", "predict", scan[0], headers={"Accept": "image/png"})
    assert np.mean(np.array(Image.open(io.BytesIO(png.content))) == expected.mask) > 0.999
    explained = service.post("segment", "explain", scan[0], spacing=0.25).json()
    assert (explained["regions"][0]["unit"], explained["explanations"][0]["method"]) == ("mm", "uncertainty")
    assert service.post("segment", "predict", scan[0], spacing=-1).status_code == 422
    assert service.post("classify", "predict", *scan, {"Accept": "image/png"}).json()["label"] == "cyst"

    raw = service.post("raw", "explain", scan[0]).json()
    assert raw["prediction"]["label"] == "cyst" and raw["prediction"]["regions_of_interest"] and raw["regions"]


def test_a_video_is_a_clip_over_http(service, trained, manifest, tmp_path):
    video = cv2.VideoWriter(str(tmp_path / "a.avi"), cv2.VideoWriter.fourcc(*"MJPG"), 10, (160, 128), False)
    for number in range(50, 60):
        video.write(read_image((manifest.parent / f"phantom-{number:03}.png").read_bytes()))
    video.release()
    content = (tmp_path / "a.avi").read_bytes()
    expected, answer = trained("detect").predict(content), service.post("detect", "predict", content).json()
    assert [frame["label"] for frame in answer["frames"]] == [frame.label for frame in expected.frames]
    assert service.post("detect", "explain", content, method="gradcam").json()["frame"] == expected.frame
    preview = service.session.post(f"{service.url}/v1/preview", {"frame": 9}, files={"image": content})
    assert (preview.headers["X-Frames"], read_image(preview.content).shape) == ("10", (128, 160))
    assert service.post("detect", "predict", content[:-2000]).status_code == 422


def test_requests_are_batched_and_a_bad_one_fails_alone(service, trained, manifest):
    images = [(manifest.parent / f"phantom-{number:03}.png").read_bytes() for number in range(48)]
    images[20] = images[20][:200]
    with ThreadPoolExecutor(48) as pool:
        answers = list(pool.map(lambda image: service.post("detect", "predict", image), images))
    assert [answer.status_code for answer in answers] == [200] * 20 + [422] + [200] * 27
    for image, answer in zip(images[:20], answers, strict=False):
        assert answer.json()["probabilities"] == pytest.approx(trained("detect").predict(image).probabilities, abs=1e-4)

    def is_exported():
        text = service.session.get(f"{service.url}/metrics").text
        # Not the histogram's sum, which Ray estimates from the buckets.
        lone = re.search(r'^ray_gbray_batch_size_bucket{.*le="1(\.0)?".*} (.+)', text, re.MULTILINE)
        batches = re.search(r"^ray_gbray_batch_size_count{.*} (.+)", text, re.MULTILINE)
        counted = re.search(r'ray_gbray_predictions_total{.*model="detect".*version="1"', text)
        return counted and lone and batches and float(batches[1]) > float(lone[2])

    wait_for(is_exported)


def test_any_study_and_class_name_works_on_every_route(service, trained, scan, manifest, tmp_path):
    name, classes = "Vésicule biliaire " + "胆" * 80, ('kyste "bénin",\n50%', "腫瘤" * 110)
    model = trained("classify")
    renamed = model.card.classes.model_copy(update={"names": classes, "positive": classes[1]})
    number = service.register(model.with_card(name=name, classes=renamed))
    service.client.set_registered_model_alias(name, "champion", number)
    try:
        wait_for(lambda: service.post(name, "explain", *scan, method="gradcam").status_code != 404)
        wait_for(lambda: service.post(name, "predict", *scan).status_code != 404)
        with ThreadPoolExecutor(16) as pool:
            answers = list(pool.map(lambda one: service.post(one, "predict", *scan), [name, "classify"] * 8))
        assert [answer.status_code for answer in answers] == [200] * 16
        assert [answer.json()["label"] for answer in answers] == [classes[0], "cyst"] * 8

        png = service.post(name, "explain", *scan, {"Accept": "image/png"}, method="gradcam", label=classes[1])
        assert unquote(png.headers["X-Model"]) == name

        decomposed = unicodedata.normalize("NFD", name)
        assert service.post(decomposed, "feedback", scan[0], agree="no", prediction=classes[0], label=classes[1]).ok
        export = service.session.get(f"{service.url}/v1/models/{name}/feedback")
        (row,) = csv.DictReader(io.StringIO(export.content.decode("utf-8-sig")))
        assert (row["model"], row["prediction"], row["label"]) == (name, *classes)
        assert export.headers["Content-Disposition"].endswith(f"{quote(name)}-feedback.csv")

        files = [manifest.parent / file for file in ("phantom-050.png", "phantom-050_mask.png")]
        environment = os.environ | {"GBRAY_URL": service.url, "GBRAY_API_KEY": service.key}
        printed = subprocess.check_output([CLIENTS / "client.sh", name, *files], env=environment, cwd=tmp_path)
        assert json.loads(printed)["model"] == name
        wait_for(lambda: 'model="V%C3%A9sicule biliaire' in service.session.get(f"{service.url}/metrics").text)
    finally:
        service.client.delete_registered_model(name)
        wait_for(lambda: service.post(name, "predict", *scan).status_code == 404)


@pytest.mark.parametrize("action", ["predict", "explain"])
def test_a_still_passes_long_clips_whose_work_ends_when_their_senders_leave(service, scan, dicom, action):
    replicas = [one for one in psutil.Process(service.server.pid).children(True) if "ServeReplica" in one.name()]
    body, kind = encode_multipart_formdata({"image": ("clip", dicom(np.ones((10_000, 8, 8), np.uint8)))})
    headers = {"Content-Type": kind, **service.session.headers}

    def is_busy():
        before = sum(sum(replica.cpu_times()[:2]) for replica in replicas)
        time.sleep(1)
        return sum(sum(replica.cpu_times()[:2]) for replica in replicas) - before > 0.1

    with ExitStack() as senders:
        lines = [senders.enter_context(closing(HTTPConnection("127.0.0.1", service.port))) for _ in range(3)]
        for line in lines:
            line.request("POST", f"/v1/models/detect/{action}", body, headers)
        wait_for(is_busy)
        assert service.post("detect", action, scan[0]).ok
        answered, _, _ = select.select([line.sock for line in lines], [], [], 0)
        assert answered == []
    # Sooner than the 30,000 frames could end by themselves.
    wait_for(lambda: not is_busy(), seconds=20)


def test_a_clip_and_an_overlay_of_many_megabytes_get_through(service, dicom):
    clip = dicom(np.random.default_rng(0).integers(0, 256, (2, 1600, 1600, 3), np.uint8), "RGB")
    assert len(service.post("detect", "predict", clip).json()["frames"]) == 2
    overlay = service.post("detect", "explain", clip, method="gradcam").json()["overlay"]
    assert len(overlay) > 2**22 and read_image(base64.b64decode(overlay)).shape == (1600, 1600, 3)


def test_bad_uploads_get_a_4xx_that_names_the_cause(service, scan):
    image, bomb = scan[0], io.BytesIO()
    Image.new("1", (20_000, 20_000)).save(bomb, "PNG")
    for answer, status, cause in [
        (service.post("detect", "predict", b""), 422, "empty"),
        (service.post("detect", "explain", image[:300]), 422, "export it again"),
        (service.post("detect", "feedback", b"text", agree="true"), 422, "export it again"),
        (service.post("detect", "predict", bomb.getvalue()), 422, "million pixels"),
        (service.post("detect", "predict", None, image), 422, "'image' is missing"),
        (service.post("detect", "predict", None), 422, "multipart/form-data"),
        (service.post("detect", "explain", image, method="gradcan"), 422, "Did you mean 'gradcam'"),
        (service.post("detect", "explain?alpha=2", image), 422, "alpha"),
        (service.post("classify", "predict", image), 422, "give a mask"),
        (service.post("classify", "predict", image, encode_png(np.ones((9, 9), bool))), 422, "differ in size"),
        (service.post("nothing", "predict", image), 404, "no registered model"),
    ]:
        assert (answer.status_code, cause in answer.json()["detail"]) == (status, True), answer.text
    with socket.create_connection(("127.0.0.1", service.port), 30) as line:
        head = f"POST /v1/models/detect/predict HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {service.key}\r\n"
        line.sendall(f"{head}Content-Length: {2**31}\r\n\r\n".encode())
        assert line.recv(12) == b"HTTP/1.1 413"


def test_only_the_health_check_and_the_page_answer_without_the_key(service, scan):
    paths = ["/healthz", "/", "/static/review.js", "/v1/models", "/v1/models/mil/feedback", "/metrics", "/openapi.json"]
    assert [requests.get(service.url + path).status_code for path in [*paths, "/docs"]] == [200] * 3 + [401] * 5
    for wrong in ("Bearer other", "Bearer ", service.key, "Bearer é"):
        assert service.post("detect", "predict", scan[0], headers={"Authorization": wrong}).status_code == 401
    listed = service.session.get(f"{service.url}/v1/models").json()["models"]
    assert [(one["name"], one["needs_mask"]) for one in listed] == [
        ("classify", True),
        ("detect", False),
        ("mil", True),
        ("raw", False),
        ("segment", False),
    ]


def test_a_full_queue_of_explanations_answers_503_and_holds_back_no_prediction(service, scan):
    with ThreadPoolExecutor(24) as pool:
        calls = [pool.submit(service.post, "classify", "explain", *scan, method="lime") for _ in range(24)]
        wait_for(lambda: any(call.done() for call in calls))
        assert service.post("classify", "predict", *scan).ok
        assert not all(call.done() for call in calls)
    answers = [call.result() for call in calls]
    assert {(one.status_code, one.headers.get("Retry-After")) for one in answers} == {(200, None), (503, "2")}


def test_a_full_queue_of_predictions_answers_503_and_holds_back_no_other_route(service, scan, dicom):
    slow, full = dicom(np.random.default_rng(0).integers(0, 256, (200, 32, 32), np.uint8)), Event()
    seen = set()

    def call(image):
        while not full.is_set():
            answer = service.post("detect", "predict", image)
            seen.add((answer.status_code, answer.headers.get("Retry-After")))

    with ThreadPoolExecutor(120) as pool:
        callers = pool.map(call, [slow] * 2 + [scan[0]] * 118)
        try:
            wait_for(lambda: (503, "2") in seen)
            assert service.session.get(f"{service.url}/v1/models").ok
        finally:
            full.set()
    assert len(list(callers)) == 120 and seen == {(200, None), (503, "2")}


@pytest.mark.parametrize("client", [[CLIENTS / "client.sh"], [sys.executable, CLIENTS / "client.py"]])
def test_the_example_clients_work(service, manifest, client, tmp_path):
    files = [manifest.parent / name for name in ("phantom-050.png", "phantom-050_mask.png")]
    environment = os.environ | {"GBRAY_URL": service.url, "GBRAY_API_KEY": service.key}
    printed = subprocess.check_output([*client, "mil", *files], env=environment, cwd=tmp_path)
    assert json.loads(printed)["version"] == 1
    assert read_image((tmp_path / "overlay.png").read_bytes()).shape == (128, 160, 3)


def test_a_swap_under_load_loses_no_request_and_a_broken_version_or_an_outage_leaves_the_old_one(
    service, trained, scan
):
    model, stop = trained("classify"), Event()

    def crown(change):
        arrays = dict(model.members[0].arrays) | {
            "body.dense.4.bias": model.members[0].arrays["body.dense.4.bias"] + change
        }
        number = service.register(replace(model, members=(Weights(model.members[0].settings, arrays),)))
        service.client.set_registered_model_alias("classify", "champion", number)

    def load():
        answers = []
        while not stop.is_set():
            answers.append(service.post("classify", "predict", *scan))
        return answers

    def state():
        return service.session.get(f"{service.url}/v1/models").json()

    with ThreadPoolExecutor() as pool:
        callers = [pool.submit(load) for _ in range(3)]
        try:
            crown(np.float32(50))
            wait_for(lambda: service.post("classify", "explain", *scan, method="gradcam").json()["version"] == 2)
            wait_for(lambda: state()["models"][0]["version"] == 2)
            crown(np.float32("nan"))
            wait_for(lambda: state()["problems"])
            service.tracking.close()
            time.sleep(3)
        finally:
            stop.set()
    assert "version 3 cannot be served" in state()["problems"][0]["detail"]
    for answers in (caller.result() for caller in callers):
        assert {answer.status_code for answer in answers} == {200}
        said = [(answer.json()["version"], answer.json()["label"]) for answer in answers]
        assert said == sorted(said) and set(said) == {(1, "cyst"), (2, "mass")}


def test_no_upload_is_kept_and_nothing_leaves_loopback(service, scan):
    assert service.post("detect", "feedback", scan[0], agree="true").ok
    trace = (service.home / "trace").read_text() if shutil.which("strace") else pytest.skip("strace is not installed")
    session = Path(re.search(r'"(/[^"]*/session_[^/"]+)/sockets', trace)[1])
    files = [file for folder in (service.home, session / "logs") for file in folder.rglob("*") if file.is_file()]
    secrets = [b"smith", scan[0][60:90], repr(scan[0][:20]).encode()[2:-1], service.key.encode()]
    assert [
        file for file in files if "code" not in file.parts and any(one in file.read_bytes() for one in secrets)
    ] == []
    addresses = set(re.findall(r'(?:inet_addr\(|AF_INET6, )"([^"]+)"', trace))
    assert addresses and {one for one in addresses if not re.fullmatch(r"(::ffff:)?127\.[\d.]+|::1", one)} == set()
