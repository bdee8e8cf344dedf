"""The service as a cluster runs it, behind Serve's proxy, on a private Ray. `benchmarks.serving` starts it."""

import argparse
import signal

from gbray.core import environment


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, required=True)
    port = parser.parse_args().port
    environment.limit_spinning()

    from ray import serve

    from gbray.runtime.cluster import connected
    from gbray.serving.app import build

    with connected():
        serve.start(http_options={"host": "127.0.0.1", "port": port})
        serve.run(build({}), name="gbray")
        print("Serving", flush=True)
        signal.pause()


if __name__ == "__main__":
    main()
