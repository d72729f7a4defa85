"""Produces and subscribes with the CloudEvents SDK for Python. See sdk_test.go."""

import base64
import json
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.request import ProxyHandler, Request, build_opener

from cloudevents.core.bindings.http import HTTPMessage, from_http_event, to_binary_event, to_structured_event
from cloudevents.core.v1.event import CloudEvent


def produce(url: str, payloads: list[dict[str, str]]) -> None:
    for payload in payloads:
        name, raw = payload["name"], base64.b64decode(payload["data"])
        data = json.loads(raw) if name == "json" else raw.decode() if name == "text" else raw
        for mode, encode in (("binary", to_binary_event), ("structured", to_structured_event)):
            attributes = {"id": f"python-{mode}-{name}", "source": "/sdk", "type": "sdk.test", "tenant": "acme"}
            message = encode(CloudEvent({**attributes, "specversion": "1.0", "datacontenttype": payload["contentType"]}, data))
            build_opener(ProxyHandler({})).open(Request(url, message.body, message.headers)).close()


class Subscriber(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        event = from_http_event(HTTPMessage(dict(self.headers), self.rfile.read(int(self.headers["Content-Length"]))))
        data = event.get_data()
        raw = data if isinstance(data, bytes) else data.encode() if isinstance(data, str) else json.dumps(data).encode()
        arrival = {"path": self.path, "id": event.get_id(), "tenant": event.get_extension("tenant"), "data": base64.b64encode(raw).decode()}
        print(json.dumps(arrival), flush=True)
        self.send_response_only(202)
        self.end_headers()


if sys.argv[1] == "produce":
    produce(sys.argv[2], json.loads(sys.argv[3]))
else:
    host, port = sys.argv[2].split(":")
    HTTPServer((host, int(port)), Subscriber).serve_forever()
