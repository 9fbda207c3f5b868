"""A provider on loopback, with real limits, injected faults, batches and three wire formats.

Its judges are simulated: they read a number planted in the text.
"""

from tests.provider.judges import completion, planted, refusal
from tests.provider.server import Provider

__all__ = ["Provider", "completion", "planted", "refusal"]
