"""Makes each call of CUDA's runtime during a capture, and prints what CUDA made of it.

An answer is the call's status, the thread's last error, the state of the capture after the call,
and the status of ending that capture.
"""

import ctypes
import threading
from ctypes import byref, c_float, c_int, c_size_t, c_uint64, c_void_p
from typing import Any, Callable, Dict, List

import labtools
import torch

GLOBAL, THREAD_LOCAL, RELAXED = range(3)
LEGACY_STREAM = c_void_p()
SIZE, EITHER_WAY = c_size_t(64), 4
NON_BLOCKING, NO_TIMING, EXTERNAL = 1, 2, 1

torch.cuda.init()
with open("/proc/self/maps") as maps:
    cuda = ctypes.CDLL(next(line.split()[-1] for line in maps if "/libcudart" in line))


def made(function: Any, *args: Any) -> c_void_p:
    handle = c_void_p()
    assert function(byref(handle), *args) == 0
    return handle


def new_stream(flags: int = NON_BLOCKING) -> c_void_p:
    return made(cuda.cudaStreamCreateWithFlags, flags)


def event_on(stream: c_void_p, flags: int = 0) -> c_void_p:
    event = made(cuda.cudaEventCreateWithFlags, flags)
    cuda.cudaEventRecord(event, stream)
    return event


def end(stream: c_void_p) -> int:
    return int(cuda.cudaStreamEndCapture(stream, byref(c_void_p())))


def elapsed(start: c_void_p, stop: c_void_p) -> int:
    return int(cuda.cudaEventElapsedTime(byref(c_float()), start, stop))


class Scene:
    """What is there before the capture of `stream` begins."""

    def __init__(self, flags: int) -> None:
        self.stream, self.other = new_stream(flags), new_stream()
        self.memory, self.spare = made(cuda.cudaMalloc, SIZE), made(cuda.cudaMalloc, SIZE)
        self.pinned = made(cuda.cudaHostAlloc, SIZE, 0)
        self.pageable = ctypes.create_string_buffer(SIZE.value)
        self.earlier, self.unrecorded = event_on(self.other), made(cuda.cudaEventCreate)
        graph = c_void_p()
        cuda.cudaStreamBeginCapture(self.other, GLOBAL)
        self.fill(self.other)
        self.stale = event_on(self.other)
        cuda.cudaStreamEndCapture(self.other, byref(graph))
        self.graph = made(cuda.cudaGraphInstantiateWithFlags, graph, c_uint64())
        cuda.cudaDeviceSynchronize()

    def fill(self, stream: c_void_p) -> int:
        return int(cuda.cudaMemsetAsync(self.memory, 0, SIZE, stream))

    def copy(self, to: Any, source: Any) -> int:
        return int(cuda.cudaMemcpyAsync(to, source, SIZE, EITHER_WAY, self.stream))

    def wait(self, stream: c_void_p, event: c_void_p, flags: int = 0) -> int:
        return int(cuda.cudaStreamWaitEvent(stream, event, flags))

    def fork(self, works: bool, joins: bool) -> int:
        status = self.wait(self.other, event_on(self.stream))
        status = status or (works and self.fill(self.other))
        return status or (joins and self.wait(self.stream, event_on(self.other)))

    def merge(self) -> int:
        cuda.cudaStreamBeginCapture(self.other, RELAXED)
        self.fill(self.other)
        status = self.wait(self.stream, event_on(self.other))
        end(self.other)
        return status

    def spoil(self) -> int:
        cuda.cudaStreamSynchronize(self.stream)
        cuda.cudaGetLastError()
        return 0

    def external(self) -> c_void_p:
        cuda.cudaEventRecordWithFlags(self.unrecorded, self.stream, EXTERNAL)
        return self.unrecorded


Call = Callable[[Scene], int]
# These are made in every mode, and from the capture's own thread and another.
BY_MODE: Dict[str, Call] = {
    "allocate": lambda s: cuda.cudaMalloc(byref(c_void_p()), SIZE),
    "free": lambda s: cuda.cudaFree(s.spare),
    "free nothing": lambda s: cuda.cudaFree(None),
    "allocate pinned": lambda s: cuda.cudaHostAlloc(byref(c_void_p()), SIZE, 0),
    "free pinned": lambda s: cuda.cudaFreeHost(s.pinned),
    "ask for free memory": lambda s: cuda.cudaMemGetInfo(byref(c_size_t()), byref(c_size_t())),
    "create a stream": lambda s: cuda.cudaStreamCreate(byref(c_void_p())),
    "synchronize the device": lambda s: cuda.cudaDeviceSynchronize(),
    "synchronize it": lambda s: cuda.cudaStreamSynchronize(s.stream),
    "query it": lambda s: cuda.cudaStreamQuery(s.stream),
    "synchronize another": lambda s: cuda.cudaStreamSynchronize(s.other),
    "query another": lambda s: cuda.cudaStreamQuery(s.other),
    "synchronize the legacy stream": lambda s: cuda.cudaStreamSynchronize(LEGACY_STREAM),
    "query an earlier event": lambda s: cuda.cudaEventQuery(s.earlier),
    "synchronize an earlier event": lambda s: cuda.cudaEventSynchronize(s.earlier),
    "query an unrecorded event": lambda s: cuda.cudaEventQuery(s.unrecorded),
    "time earlier events": lambda s: elapsed(s.earlier, s.earlier),
    "query a captured event": lambda s: cuda.cudaEventQuery(event_on(s.stream)),
    "synchronize a captured event": lambda s: cuda.cudaEventSynchronize(event_on(s.stream)),
    "copy and wait": lambda s: cuda.cudaMemcpy(s.pageable, s.memory, SIZE, EITHER_WAY),
    "fill and wait": lambda s: cuda.cudaMemset(s.memory, 0, SIZE),
    "end it": lambda s: end(s.stream),
}
IN_ANY_MODE: Dict[str, Call] = {
    "fill": lambda s: s.fill(s.stream),
    "fill on another": lambda s: s.fill(s.other),
    "fill on the legacy stream": lambda s: s.fill(LEGACY_STREAM),
    "copy from pageable": lambda s: s.copy(s.memory, s.pageable),
    "copy to pageable": lambda s: s.copy(s.pageable, s.memory),
    "copy to pinned": lambda s: s.copy(s.pinned, s.memory),
    "wait for an earlier event": lambda s: s.wait(s.stream, s.earlier),
    "wait for it as external": lambda s: s.wait(s.stream, s.earlier, EXTERNAL),
    "wait for an unrecorded event": lambda s: s.wait(s.stream, s.unrecorded),
    "wait for an event of an ended capture": lambda s: s.wait(s.stream, s.stale),
    "make another wait for that": lambda s: s.wait(s.other, s.stale),
    "make the legacy stream wait": lambda s: s.wait(LEGACY_STREAM, event_on(s.stream)),
    "time captured events": lambda s: elapsed(event_on(s.stream), event_on(s.stream)),
    "query an external event": lambda s: cuda.cudaEventQuery(s.external()),
    "fork and join": lambda s: s.fork(works=True, joins=True),
    "fork and do not join": lambda s: s.fork(works=True, joins=False),
    "fork and do nothing": lambda s: s.fork(works=False, joins=False),
    "end it on a fork": lambda s: s.fork(works=True, joins=True) or end(s.other),
    "end another": lambda s: end(s.other),
    "merge with another capture": Scene.merge,
    "begin it again": lambda s: cuda.cudaStreamBeginCapture(s.stream, GLOBAL),
    "begin on the legacy stream": lambda s: cuda.cudaStreamBeginCapture(LEGACY_STREAM, GLOBAL),
    "launch a graph on it": lambda s: cuda.cudaGraphLaunch(s.graph, s.stream),
    "launch a graph on another": lambda s: cuda.cudaGraphLaunch(s.graph, s.other),
    "destroy a graph": lambda s: cuda.cudaGraphExecDestroy(s.graph),
    "fill when spoilt": lambda s: s.spoil() or s.fill(s.stream),
    "copy when spoilt": lambda s: s.spoil() or s.copy(s.spare, s.memory),
    "record when spoilt": lambda s: s.spoil() or cuda.cudaEventRecord(s.unrecorded, s.stream),
    "wait when spoilt": lambda s: s.spoil() or s.wait(s.stream, s.earlier),
    "synchronize it when spoilt": lambda s: s.spoil() or cuda.cudaStreamSynchronize(s.stream),
    "synchronize the device when spoilt": lambda s: s.spoil() or cuda.cudaDeviceSynchronize(),
    "allocate when spoilt": lambda s: s.spoil() or cuda.cudaMalloc(byref(c_void_p()), SIZE),
    "query an earlier event when spoilt": lambda s: s.spoil() or cuda.cudaEventQuery(s.earlier),
}
AFTERWARDS: Dict[str, Call] = {
    "query an event of an ended capture": lambda s: cuda.cudaEventQuery(s.stale),
    "synchronize an event of an ended capture": lambda s: cuda.cudaEventSynchronize(s.stale),
    "time events of an ended capture": lambda s: elapsed(s.stale, s.stale),
    "time those after a launch": lambda s: (
        cuda.cudaGraphLaunch(s.graph, s.other)
        or cuda.cudaDeviceSynchronize()
        or elapsed(s.stale, s.stale)
    ),
    "time an unrecorded event": lambda s: elapsed(s.earlier, s.unrecorded),
    "time an event without timing": lambda s: elapsed(s.earlier, event_on(s.other, NO_TIMING)),
}


def answer(
    call: Call, mode: int = GLOBAL, who: str = "itself", flags: int = NON_BLOCKING
) -> List[int]:
    scene, seen, state = Scene(flags), [], c_int()

    def make_the_call() -> None:
        own_mode = c_int(RELAXED if who == "itself, relaxed" else GLOBAL)
        cuda.cudaThreadExchangeStreamCaptureMode(byref(own_mode))
        cuda.cudaGetLastError()
        seen.extend([int(call(scene)), cuda.cudaGetLastError()])
        cuda.cudaThreadExchangeStreamCaptureMode(byref(own_mode))

    assert cuda.cudaStreamBeginCapture(scene.stream, mode) == 0
    scene.fill(scene.stream)
    if who == "another thread":
        thread = threading.Thread(target=make_the_call)
        thread.start()
        thread.join()
    else:
        make_the_call()
    cuda.cudaStreamIsCapturing(scene.stream, byref(state))
    return [*seen, state.value, end(scene.stream)]


def main() -> None:
    answers = {name: [call(Scene(NON_BLOCKING))] for name, call in AFTERWARDS.items()}
    answers.update({name: answer(call) for name, call in IN_ANY_MODE.items()})
    for name, call in BY_MODE.items():
        answers[f"{name}: global, by itself, relaxed"] = answer(call, who="itself, relaxed")
        for mode, words in enumerate(["global", "thread-local", "relaxed"]):
            for who in ("itself", "another thread"):
                if name != "end it" or who == "itself":  # or it may be left unended
                    answers[f"{name}: {words}, by {who}"] = answer(call, mode, who)
    answers["end it from another thread"] = answer(BY_MODE["end it"], who="another thread")
    for name, statuses in answers.items():
        labtools.fact(name, {"statuses": statuses})


if __name__ == "__main__":
    main()
