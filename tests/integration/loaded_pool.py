"""Loads a pool with calls that take CPU time, and prints how many actors answer."""

import asyncio
import json
import os
import time

from actors import pool
from cluster.session import Session
from jurybox.judging.exchange import Reply, Request


async def ask(request):
    end = time.process_time() + request.max_tokens / 1000
    while time.process_time() < end:
        pass
    return Reply(str(os.getpid()), "stop")


async def main():
    async def actors_answering(milliseconds, wanted):
        for _ in range(300):
            replies = await asyncio.gather(
                *(judges.ask(Request("j", "", "", milliseconds)) for _ in range(4))
            )
            if (count := len({reply.text for reply in replies})) == wanted:
                break
            await asyncio.sleep(0 if milliseconds else 0.1)
        return count

    pool._REVIEW_SECONDS, pool._BUSY, pool._IDLE = 1, 0.3, 0.15  # The machine may be busy with more.
    judges = pool.Pool(lambda: ask, [{}], most=2)
    await judges.start()
    phases = {"at first": (0, 1), "under load": (25, 2), "after": (0, 1)}
    print(json.dumps({name: await actors_answering(*phase) for name, phase in phases.items()}))
    await judges.close()


if __name__ == "__main__":
    with Session() as session:
        session.connect()
        asyncio.run(main())
