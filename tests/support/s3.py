"""A real S3 server on loopback, which counts requests and can be made to fail."""

import contextlib
import logging
import os
import threading

import pytest
from werkzeug.serving import make_server

BUCKET = "tensors"
PAGE_SIZE = 7


class S3:
    url = f"s3://{BUCKET}"

    def __init__(self):
        from moto.server import DomainDispatcherApplication, create_backend_app

        self._app = DomainDispatcherApplication(create_backend_app)
        self._failures = 0
        self._failing = ""
        self.requests = []
        """The method, the path with its query, and the bytes answered."""

    def fail_next(self, count, matching=""):
        """Deny the next requests whose "METHOD path?query" holds some text. Clients do not retry a denial."""
        self._failures, self._failing = count, matching

    def put(self, key, data):
        self.store.pipe_file(f"{BUCKET}/{key}", data)

    def __call__(self, environ, start_response):
        method, target = environ["REQUEST_METHOD"], f"{environ['PATH_INFO']}?{environ['QUERY_STRING']}"
        if self._failures and self._failing in f"{method} {target}":
            self._failures -= 1
            environ["wsgi.input"].read(int(environ.get("CONTENT_LENGTH") or 0))
            start_response("403 Forbidden", [("Content-Type", "application/xml")])
            return [b"<Error><Code>AccessDenied</Code><Message>planted failure</Message></Error>"]
        body = b"".join(self._app(environ, start_response))
        self.requests.append((method, target, len(body)))
        return [body]


@contextlib.contextmanager
def running_s3():
    """Point this process, and those that it starts, at a new server with one empty bucket."""
    import s3fs
    from moto.s3.models import s3_backends

    logging.getLogger("werkzeug").setLevel(logging.WARNING)
    s3 = S3()
    server = make_server("127.0.0.1", 0, s3, threaded=True)
    settings = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{server.port}",
        "AWS_ACCESS_KEY_ID": "dummy",
        "AWS_SECRET_ACCESS_KEY": "dummy",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "MOTO_S3_DEFAULT_MAX_KEYS": str(PAGE_SIZE),
        "no_proxy": "127.0.0.1",
    }
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        for name, value in settings.items():
            patch.setenv(name, value)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        s3fs.S3FileSystem.clear_instance_cache()
        s3.store = s3fs.S3FileSystem(use_listings_cache=False, config_kwargs={"read_timeout": 300})
        try:
            s3.store.mkdir(BUCKET)
            yield s3
        finally:
            s3fs.S3FileSystem.clear_instance_cache()
            server.shutdown()
            s3_backends.reset()  # moto keeps its buckets in the process, not in the server.
