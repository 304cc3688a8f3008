"""Finished runs put straight into a store, for tests that need many and look only at their records."""

import json

from tilescope.knobs import Settings
from tilescope.runs import Request


def stored(store, model="example:mlp", knobs=None, status="passed", started="2024-01-01T00:00:00+00:00"):
    request = Request(model=model, toolchain="golden", knobs=Settings(knobs or {}))
    record = {"format": 1, "request": request.to_json(), "status": status, "started": started}
    record["figures"] = {"pcc": 0.995, "inputs_per_s": 1200.0, "rel_rms": 0.1}
    with store.draft() as draft:
        (draft / "files").mkdir()
        (draft / "run.json").write_text(json.dumps({**record, "store": store.mark}))
        return store.publish(draft)
