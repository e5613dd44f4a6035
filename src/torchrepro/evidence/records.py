"""The evidence format. A record holds what happened, never what it means."""

from typing import Literal

from pydantic import AwareDatetime, BaseModel, ConfigDict, JsonValue

from torchrepro.files import digest

# In bytes, up to 16: of the pointers that reached cuBLAS or cuDNN on virtual GPUs.
ALIGNMENT_FACT = "worst pointer alignment"

RunnerName = Literal["docker", "local"]
GpuMode = Literal["nvidia", "split", "virtual", "none"]
AddressOrder = Literal["descending", "ascending"]


class Data(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class StackInfo(Data):
    origin: Literal["catalogue", "wheel", "host"]
    torch: str
    python: str
    lock: str  # a digest of every package and overlay
    torch_sha256: str = ""
    apex: str | None = None
    extras: tuple[str, ...] = ()
    overlays: tuple[str, ...] = ()


class GpuInfo(Data):
    mode: GpuMode
    count: int = 0
    cards: tuple[str, ...] = ()
    driver: str = ""
    layer: str = ""  # a digest of the native layer's source
    order: AddressOrder | None = None
    memory: int | None = None


class ScriptInfo(Data):
    name: str
    args: tuple[str, ...]
    digest: str  # of the script and the files beside it that it uses


class Setup(Data):
    """Everything that can change a probe's outcome."""

    script: ScriptInfo
    stack: StackInfo
    runner: RunnerName
    gpu: GpuInfo
    attempt: int = 0
    traced: bool = False

    @property
    def key(self) -> str:
        return digest(self.model_dump(mode="json"))


class Raised(Data):
    type: str
    message: str
    traceback: str


class LayerEvent(Data):
    """What the GPU layer noticed; see docs/gpus.md."""

    kind: str
    detail: str


class Observation(Data):
    exit_code: int | None = None
    signal: str | None = None  # SIGSEGV
    timed_out_after: float | None = None
    out_of_memory: bool = False
    exception: Raised | None = None
    output: str = ""
    omitted_bytes: int = 0  # cut from the middle of the output
    facts: dict[str, JsonValue] = {}
    versions: dict[str, str] = {}
    events: tuple[LayerEvent, ...] = ()
    executed: tuple[tuple[str, int], ...] = ()  # when traced: the file and line of each function
    seconds: float = 0


class Record(Data):
    format: Literal[1] = 1
    date: AwareDatetime
    setup: Setup
    observation: Observation
