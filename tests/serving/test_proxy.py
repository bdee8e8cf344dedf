"""The service behind nginx, which ends TLS and serves it below a path."""

import shutil
import subprocess
from types import SimpleNamespace

import pytest
import requests

# The location is that of docs/serving.md. nginx gives the service's own address as Host.
CONFIG = """
daemon off; master_process off; pid {folder}/pid; error_log {folder}/errors;
events {{}}
http {{
    access_log off; client_body_temp_path {folder}; proxy_temp_path {folder};
    fastcgi_temp_path {folder}; uwsgi_temp_path {folder}; scgi_temp_path {folder};
    server {{
        listen 127.0.0.1:{port} ssl;
        ssl_certificate {folder}/certificate.pem;
        ssl_certificate_key {folder}/key.pem;
        location /gbray/ {{
            proxy_pass {service}/;
            proxy_set_header X-Forwarded-For $remote_addr;
            proxy_set_header X-Forwarded-Host $http_host;
            proxy_http_version 1.1;
            proxy_request_buffering off;
            proxy_max_temp_file_size 0;
            client_max_body_size 256m;
            proxy_read_timeout 300s;
        }}
    }}
}}
"""


@pytest.fixture(scope="module")
def proxy(service, serving, free_port, tmp_path_factory):
    if not shutil.which("nginx"):
        pytest.skip("nginx is not installed")
    folder, port = tmp_path_factory.mktemp("proxy"), free_port()
    line = "openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out certificate.pem -subj /CN=127.0.0.1"
    subprocess.run([*line.split(), "-addext", "subjectAltName=IP:127.0.0.1"], cwd=folder, check=True)
    (folder / "nginx.conf").write_text(CONFIG.format(folder=folder, port=port, service=service.url))
    with serving(["nginx", "-c", folder / "nginx.conf"], port), requests.Session() as session:
        session.verify, session.trust_env = str(folder / "certificate.pem"), False
        session.headers.update(service.session.headers, Origin=f"https://127.0.0.1:{port}")
        yield SimpleNamespace(url=f"https://127.0.0.1:{port}/gbray", session=session)
    shutil.rmtree(service.home / "feedback", ignore_errors=True)


def test_a_prediction_an_explanation_and_a_reading_pass_the_proxy(proxy, trained, scan):
    def post(action, **fields):
        return proxy.session.post(f"{proxy.url}/v1/models/detect/{action}", fields, files={"image": scan[0]})

    label = post("predict").json()["label"]
    assert label == trained("detect").predict(scan[0]).label == post("explain").json()["prediction"]["label"]
    reading = post("feedback", agree="true", prediction=label, reader="through TLS").json()
    address = f"{proxy.url}/v1/models/detect/feedback?reader=through TLS"
    assert proxy.session.get(address, headers={"Accept": "application/json"}).json() == {"readings": [reading]}
    assert proxy.session.get(address, headers={"Authorization": None}).status_code == 401


def test_redirects_keep_the_proxys_scheme_host_and_path(proxy):
    for asked, meant in [
        ("/v1/models/", "/v1/models"),
        ("/v1/models/detect/feedback/?reader=a", "/v1/models/detect/feedback?reader=a"),
        ("/docs/", "/docs"),
    ]:
        answer = proxy.session.get(proxy.url + asked)
        assert (answer.status_code, answer.url) == (200, proxy.url + meant)


def test_the_pages_load_everything_through_the_proxy(proxy, service):
    from playwright.sync_api import sync_playwright

    if not shutil.which("chromium"):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        offline = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu", offline])
        context = browser.new_context(ignore_https_errors=True)
        context.set_extra_http_headers({"Authorization": f"Bearer {service.key}"})
        responses = []
        context.on("response", lambda response: responses.append((response.url, response.status)))
        for path, last in (("/", "/v1/models"), ("/docs", "/openapi.json")):
            page = context.new_page()
            with page.expect_response(proxy.url + last):
                page.goto(proxy.url + path)
        browser.close()
    assert [(url, status) for url, status in responses if status >= 400 or not url.startswith(proxy.url)] == []
