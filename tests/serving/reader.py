"""Somebody at the review page, in headless Chromium."""

from playwright.sync_api import expect

HOST = "review.test"
"""Chromium takes it for loopback's address, but trusts it no more than plain http on a LAN."""
PHONE = {"viewport": {"width": 375, "height": 667}, "has_touch": True, "is_mobile": True}
WIDTH = 160
"""Of a phantom."""

expect.set_options(timeout=60_000)


class Reader:
    def __init__(self, page, service):
        self.page, self.service, self.url = page, service, f"http://{HOST}:{service.port}"
        self.requests, self.errors = [], []
        page.set_default_timeout(60_000)
        page.on("request", lambda request: self.requests.append(request))
        page.on("pageerror", lambda error: self.errors.append(error))
        page.on("console", lambda line: "Content Security Policy" in line.text and self.errors.append(line.text))
        page.on("dialog", lambda dialog: dialog.accept())
        page.goto(self.url)
        page.fill("#key", service.key)
        page.keyboard.press("Enter")

    def open(self, *files, field="#file"):
        """Each is a path, or a name and its content."""
        named = [file if isinstance(file, tuple) else (file.name, file.read_bytes()) for file in files]
        self.page.set_input_files(field, [{"name": name, "mimeType": "", "buffer": data} for name, data in named])

    def sees(self, selector, text):
        expect(self.page.locator(selector)).to_contain_text(text, use_inner_text=True)
        expect(self.page.locator(selector).first).to_be_visible()

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)

    def on_screen(self, x, y):
        canvas = self.page.locator("#canvas").bounding_box()
        return canvas["x"] + x * canvas["width"] / WIDTH, canvas["y"] + y * canvas["width"] / WIDTH

    def drag(self, *points):
        """With the mouse, through points of the image."""
        self.page.wait_for_selector("#canvas.drawable")
        first, *others = (self.on_screen(*point) for point in points)
        self.page.mouse.move(*first)
        self.page.mouse.down()
        for point in others:
            self.page.mouse.move(*point, steps=3)
        self.page.mouse.up()

    def swipe(self, start, end, steps=8):
        """With a finger, between points of the image."""
        session = self.page.context.new_cdp_session(self.page)
        (x0, y0), (x1, y1) = self.on_screen(*start), self.on_screen(*end)
        for step in range(steps + 1):
            point = {"x": x0 + (x1 - x0) * step / steps, "y": y0 + (y1 - y0) * step / steps}
            kind = "touchMove" if step else "touchStart"
            session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [point]})
        session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})

    def picture(self):
        return self.page.evaluate("document.getElementById('canvas').toDataURL()")

    def uploads(self, action=""):
        return sum(request.method == "POST" and request.url.endswith(action) for request in self.requests)

    def hold(self, action):
        """Keeps such requests from the service until `release` is called."""
        held, pattern = [], f"**/{action}"
        self.page.route(pattern, lambda route: held.append(route))

        def release():
            self.wait_until(lambda: held)
            for route in held:
                route.continue_()
            self.page.unroute(pattern)

        return release

    def fail(self, action, detail=None):
        """The next such request gets a server's error with this `detail`, or else no answer."""

        def answer(route):
            return route.fulfill(status=500, json={"detail": detail}) if detail else route.abort()

        self.page.route(f"**/{action}", answer, times=1)

    def wait_until(self, condition):
        for _ in range(1200):
            if condition():
                return
            self.page.wait_for_timeout(50)
        raise TimeoutError

    def stored(self, model):
        """This reader's readings, as the service has them."""
        url, query = f"{self.service.url}/v1/models/{model}/feedback", {"reader": self.page.input_value("#reader")}
        return self.service.session.get(url, params=query, headers={"Accept": "application/json"}).json()["readings"]

    def exported(self):
        with self.page.expect_download() as download:
            self.page.click("#export")
        return download.value.path()
