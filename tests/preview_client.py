"""A running `edgetrack run`, reached through its preview."""

import json
import re
import subprocess
from contextlib import contextmanager
from http.client import HTTPConnection
from urllib.parse import urlsplit

from support import EDGETRACK


class Preview:
    def __init__(self, url):
        self.url, self.port = url, urlsplit(url).port

    def ask(self, method, path, body=None, **headers):
        """The status, the decoded JSON or the bytes, and the headers."""
        connection = HTTPConnection("127.0.0.1", self.port, timeout=30)
        named = {name.replace("_", "-"): value for name, value in headers.items()}
        connection.request(method, path, json.dumps(body) if isinstance(body, dict) else body, named)
        with connection.getresponse() as reply:
            data, is_json = reply.read(), reply.headers["Content-Type"] == "application/json"
        connection.close()
        return reply.status, json.loads(data) if is_json else data, reply.headers

    def state(self, after=-1):
        while (answer := self.ask("GET", f"/state?after={after}"))[0] != 200:
            assert answer[0] == 503, answer
        return answer[1]

    def state_at(self, frame):
        """The first state seen at that frame or later."""
        while (state := self.state(frame - 1))["frame"] < frame:
            assert not state["paused"]
        return state


@contextmanager
def previewing(*arguments, listen="127.0.0.1:0"):
    """Yields the preview, the process and its advice. The run is stopped afterwards, and must end well."""
    command = [*EDGETRACK, "run", "--threads", "1", "--listen", listen, *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        try:
            address, advice = process.stderr.readline(), process.stderr.readline()
            yield Preview(re.search(r"http://\S+", address)[0]), process, advice
        finally:
            process.terminate()
        assert process.wait(30) == 0
        assert process.stderr.read() == ""
