"""A webhook receiver that verifies signatures with the `standardwebhooks` package."""

import base64

from standardwebhooks import Webhook

from tests.fakes.server import FakeResponse, FakeServer
from tests.support.service import wait_until

SECRET = "whsec_" + base64.b64encode(b"the first team's signing key, 32").decode()
OTHER_SECRET = "whsec_" + base64.b64encode(b"the other team's signing key, 32").decode()


class FakeWebhookReceiver(FakeServer):
    def __init__(self, port=0):
        super().__init__({"/hook": FakeResponse(status=204), "/other": FakeResponse(status=204)}, port)
        self.settings = build_webhook_settings(self.url)

    def get_verified_events(self, path="/hook", secret=SECRET):
        return [
            Webhook(secret).verify(request.body, dict(request.headers)) for request in self.get_requests(path)
        ]

    def wait_for_events(self, count):
        wait_until(lambda: len(self.get_requests("/hook")) >= count)
        return self.get_verified_events()


def build_webhook_settings(url):
    return {"webhooks": f"local:{SECRET}:{url}/hook", "fetch_allow_hosts": "127.0.0.1"}
