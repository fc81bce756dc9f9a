"""A kopf operator whose every write wakes it again."""

from datetime import UTC, datetime

import kopf


@kopf.on.login()
def log_in(**kwargs):
    return kopf.login_with_kubeconfig(**kwargs)


@kopf.on.event("example.com", "v1", "widgets")
def reconcile(patch, **_):
    patch.status["lastReconciled"] = datetime.now(UTC).isoformat()
