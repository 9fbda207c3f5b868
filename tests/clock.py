"""An event loop on a simulated clock."""

import asyncio
import selectors


class SkippingLoop(asyncio.SelectorEventLoop):
    """Jumps to the next timer where it would wait."""

    def __init__(self):
        self.now = 0.0
        selector = selectors.DefaultSelector()
        selector.select = self._skip
        super().__init__(selector)

    def _skip(self, seconds):
        self.now += seconds + 1e-9
        return []

    def time(self):
        return self.now


def simulate(work):
    with asyncio.Runner(loop_factory=SkippingLoop) as runner:
        return runner.run(work)


def now():
    return asyncio.get_running_loop().time()
