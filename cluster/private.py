"""The environment of a private Ray: on loopback, without telemetry and without cloud metadata probes."""

import site
from pathlib import Path

from jurybox.quiet import LITELLM_ENVIRONMENT

# Ray reads some of these as it is imported, so they are set before that.
PRIVATE_ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled://",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    **LITELLM_ENVIRONMENT,
}
# A private Ray has no dashboard to report to, and its housekeeping takes cores from the model.
LEAN_ENVIRONMENT = {
    "RAY_enable_metrics_collection": "0",
    "RAY_task_events_report_interval_ms": "0",
    "RAY_SERVE_CONTROL_LOOP_INTERVAL_S": "0.5",
    "RAY_SERVE_METRICS_EXPORT_INTERVAL_MS": "5000",
}


def private_home(scratch: Path) -> dict[str, str]:
    """Variables for a head whose files live in `scratch`.

    A head probes the metadata addresses unless its HOME holds a bootstrap config.
    """
    (scratch / "ray_bootstrap_config.yaml").write_text("{}\n")
    return {
        "HOME": str(scratch),
        "RAY_TMPDIR": str(scratch),
        "PYTHONUSERBASE": site.getuserbase(),
    }
