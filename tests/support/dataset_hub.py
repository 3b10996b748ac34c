"""The stand-in hub, serving data sets in place of models."""

import re

from support.hub import StandInHub


class StandInDatasetHub(StandInHub):
    def __init__(self):
        super().__init__()

        class Handler(self._server.RequestHandlerClass):
            def parse_request(self):
                parsed = super().parse_request()
                # A data set's address becomes that of a model, and a model's becomes one that nothing has.
                path, found = re.subn(r"^(/api)?/datasets/", lambda m: "/api/models/" if m[1] else "/", self.path)
                self.path = path if found else "/"
                return parsed

        self._server.RequestHandlerClass = Handler
