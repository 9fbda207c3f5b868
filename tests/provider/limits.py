"""Ways to enforce a minute's limit. `wait(now)` gives 0 to admit a call, or the seconds until one fits."""

from collections import deque


class Sliding:
    """The strictest: no stretch of `seconds` may hold more than its share."""

    def __init__(self, rpm, seconds=1):
        self.rpm, self._seconds, self._times = rpm, seconds, deque()

    def wait(self, now):
        while self._times and self._times[0] <= now - self._seconds:
            self._times.popleft()
        if len(self._times) >= self.rpm * self._seconds / 60:
            return self._times[0] + self._seconds - now
        self._times.append(now)
        return 0


class Fixed:
    def __init__(self, rpm, seconds=1):
        self.rpm, self._seconds, self._window, self._count = rpm, seconds, None, 0

    def wait(self, now):
        if now // self._seconds != self._window:
            self._window, self._count = now // self._seconds, 0
        self._count += 1
        return 0 if self._count <= self.rpm * self._seconds / 60 else self._seconds - now % self._seconds


class Bucket:
    def __init__(self, rpm, seconds=1):
        self.rpm, self._size = rpm, rpm * seconds / 60
        self._level, self._at = self._size, 0

    def wait(self, now):
        self._level, self._at = min(self._level + (now - self._at) * self.rpm / 60, self._size), now
        if self._level < 1:
            return (1 - self._level) * 60 / self.rpm
        self._level -= 1
        return 0
