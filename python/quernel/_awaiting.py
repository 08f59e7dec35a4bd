"""Awaiting events under asyncio."""

import asyncio
import contextlib

from quernel._native import Event


async def until_done(event: Event) -> None:
    """Waits for `event` without blocking the loop, and raises its failure."""
    if not event.done():
        loop, done = asyncio.get_running_loop(), asyncio.Event()

        def wake() -> None:
            with contextlib.suppress(RuntimeError):  # The loop may have closed meanwhile.
                loop.call_soon_threadsafe(done.set)

        event = event._when_done(wake)
        await done.wait()
    event.wait()
