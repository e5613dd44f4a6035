"""What a script with no GPU can see of torch, for comparing a slim stack with a lean one.

Each cell runs in a fork, and is noted with its result or with the part that it asked for.
"""

import json
import os
import re
import sys
import warnings
from typing import Any, Dict

SETUP = """
import copy, hashlib, io, torch
from torch import nn
def bits(*tensors):
    return hashlib.sha256(b"".join(t.detach().numpy().tobytes() for t in tensors)).hexdigest()
def trained(model, x, optimizer=torch.optim.Adam):
    optimizer = optimizer(model.parameters(), lr=0.01)
    for _ in range(3):
        optimizer.zero_grad()
        out = model(x)
        (out[0] if isinstance(out, tuple) else out).pow(2).mean().backward()
        optimizer.step()
    return bits(*model.parameters())
def saved(value):
    file = io.BytesIO()
    torch.save(value, file)
    return torch.load(io.BytesIO(file.getvalue()))
def group(*backend):
    torch.distributed.init_process_group(*backend, init_method=address, rank=0, world_size=1)
    torch.distributed.all_reduce(x)
    torch.distributed.barrier()
    return torch.distributed.get_backend()
def batches(**options):
    return bits(*torch.utils.data.DataLoader(list(x), 2, shuffle=True, **options))
torch.manual_seed(0)
x, images = torch.randn(4, 4), torch.randn(2, 3, 8, 8)
cnn = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.Dropout(), nn.MaxPool2d(2))
"""
ON_THE_CPU = [
    "trained(cnn, images)",
    "trained(nn.LSTM(4, 4, 2), x[None], torch.optim.SGD)",
    "trained(nn.TransformerEncoderLayer(4, 2, 8), x[None], torch.optim.AdamW)",
    "trained(nn.DataParallel(cnn), images)",
    "bits(x.inverse(), x.det(), *x.svd())",
    "bits(torch.fft.fft(x))",
    "bits(x.to_sparse().mm(x))",
    "torch.quantize_per_tensor(x, 0.1, 0, torch.qint8)",
    "bits(*[torch.jit.trace(cnn.eval(), images)(images) for _ in range(3)])",
    "trained(torch.jit.script(nn.Linear(4, 4)), x)",
    "bits(saved(x), copy.deepcopy(x), x.share_memory_())",
    "batches(num_workers=1)",
    "group('gloo')",
    "group('gloo'), trained(nn.parallel.DistributedDataParallel(cnn), images)",
    "torch.autocast('cpu')(cnn)(images).sum()",
    "torch.compile(lambda t: t.sin(), backend='aot_eager')(x)",
    "torch.export.export(cnn, (images,)).graph",
    "torch.fx.symbolic_trace(cnn).code",
    "torch.vmap(torch.sin)(x), torch.empty(2, device='meta').sum()",
    "torch.cuda.is_available(), torch.cuda.device_count(), torch.version.cuda",
    "x + torch.ones(3)",
]
NEAR_CUDA = [
    "x.cuda()",
    "torch.ones(1, device='cuda')",
    "x.to('cuda:1')",
    "torch.cuda.FloatTensor(1)",
    "x.pin_memory()",
    "getattr(x, 'pin' + '_memory')()",
    "batches(pin_memory=True)",
    "torch.Generator('cuda')",
    "torch.cuda.Stream()",
    "torch.cuda.Event().record()",
    "torch.Stream()",
    "torch.cuda.synchronize()",
    "torch.cuda.memory_allocated(), torch.cuda.empty_cache()",
    "torch.cuda.amp.GradScaler().scale(x)",
    "torch.backends.cudnn.version(), torch.backends.cudnn.is_available()",
    "torch.__config__.show()",
    "torch.accelerator.current_accelerator(), torch.get_device_module()",
    "group()",
    "group('nc' + 'cl')",
    "torch.ops.aten.cudnn_grid_sampler(images, images[..., :2])",
    "torch.fft.fft(x.to_sparse())",
    "torch._subclasses.FakeTensorMode().__enter__() and torch.ones(2, device='cuda') + 1",
    "torch.autograd.profiler.profile(use_cuda=True).__enter__() and None",
    "__import__('tri' + 'ton').__version__",
]
QUESTION = re.compile(r"_?(cuda_|cudnn_)?(has|is|get|can|show|current)_?[a-zA-Z_]*")
LOG = os.path.abspath("asked")


def outcome(code: str, names: Dict[str, Any]) -> str:
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        try:
            result = str(eval(code, names))
        except Exception as error:
            result = "{}: {}".format(type(error).__name__, error)
    said = "\n".join([result, *(str(each.message) for each in warned)])
    return re.sub(r"0x[0-9a-f]+|frame #.*|\b\d{4,}_\d+", "", said)[:3000]


def in_a_fork(code: str, names: Dict[str, Any]) -> str:
    reading, writing = os.pipe()
    pid = os.fork()
    if pid == 0:
        names["address"] = "file://" + os.path.abspath("group-{}".format(os.getpid()))
        os.write(writing, outcome(code, names).encode())
        os._exit(0)
    os.close(writing)
    status = os.waitpid(pid, 0)[1]
    with open(reading) as pipe:
        result = pipe.read() if status == 0 else "ended with {}".format(status)
    if os.path.exists(LOG):
        with open(LOG) as log:
            result = log.readline().strip()
        os.unlink(LOG)
    return result


def main() -> None:
    names: Dict[str, Any] = {}
    exec(SETUP, names)
    if hasattr(names["torch"], "compile"):
        exec("import torch._dynamo", names)  # once, and not in each fork that has an optimizer
    cells = {code: in_a_fork(code, names) for code in ON_THE_CPU + NEAR_CUDA}
    for module in ("torch", "torch._C", "torch.cuda", "torch.distributed", "torch.backends.cuda"):
        for name, value in sorted(getattr(sys.modules.get(module), "__dict__", {}).items()):
            if isinstance(value, (bool, int, float)):
                cells[module + "." + name] = str(value)
            elif callable(value) and QUESTION.fullmatch(name) and not re.search("rng|seed", name):
                code = "{}.{}()".format(module, name)
                cells[code] = in_a_fork(code, names)
    for operator in getattr(names["torch"]._C, "_dispatch_get_all_op_names", list)():
        # The overrides of CUDA kernels are numbered, and Triton's are among them.
        cells["torch.ops." + re.sub(r"_native_\d+$", "", operator).replace("::", ".")] = ""
    with open("cells.json", "w") as file:
        json.dump(cells, file)


if os.environ["TORCHREPRO_WANTS"] != LOG:  # or the first cell that asks would end the run
    os.environ["TORCHREPRO_WANTS"] = LOG
    os.execv(sys.executable, [sys.executable, *sys.argv])
main()
