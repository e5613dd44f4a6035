"""The command line: parsing and printing only."""

import gc
import signal
import sys

_INTERRUPTED = 128 + signal.SIGINT


def main() -> None:
    """It imports the rest only once an interrupt can be told from a failure."""
    gc.set_threshold(50_000)  # most of a short command is imports, which make no garbage
    received: list[int] = []

    def interrupt(number: int, frame: object) -> None:
        received.append(number)
        raise KeyboardInterrupt

    for name in ("SIGINT", "SIGTERM", "SIGHUP"):  # all clean up as Ctrl-C does
        number = getattr(signal, name, None)
        if number and (name != "SIGINT" or signal.getsignal(number) != signal.SIG_IGN):
            signal.signal(number, interrupt)
    try:
        from torchrepro.cli.running import run_command

        status = run_command(lambda: bool(received))
    except (KeyboardInterrupt, Exception):  # an import may turn an interrupt into any error
        if not received:
            raise
        status = _INTERRUPTED
    if status == _INTERRUPTED:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        from torchrepro.cli.printing import fail

        print(message := "Interrupted. Finished probes are kept.", file=sys.stderr)
        fail(message, status, shown=True)
    sys.exit(status)
