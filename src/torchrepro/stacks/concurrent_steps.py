"""Two steps of one install at the same time."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait

Tick = Callable[[], None]
Step = Callable[[Tick], None]  # calls its argument now and then, which may raise to stop it


class _StoppedError(Exception):
    pass


def side_by_side(main: Step, other: Step, on_tick: Tick) -> None:
    """If either fails, or `on_tick` raises, both stop, and that error is raised."""
    stopping = threading.Event()

    def tick_of_other() -> None:
        if stopping.is_set():
            raise _StoppedError

    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(other, tick_of_other)

        def tick() -> None:
            on_tick()
            if running.done():
                running.result()

        try:
            main(tick)
            while wait([running], 0.5).not_done:
                on_tick()
            running.result()
        finally:
            stopping.set()
