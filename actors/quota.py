"""One actor for each provider account, so that every judge and node draws on the same quota."""

import ray

from jurybox.judging.quota import Quota

# Waiting calls must never use up the slots that `settle` needs, so there is no real cap.
QuotaActor = ray.remote(num_cpus=0, max_concurrency=1_000_000)(Quota)
