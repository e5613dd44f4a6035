"""DataParallel against the plain module, with real kernels."""

import labtools
import torch
from torch import nn

torch.manual_seed(0)
torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False


class Recurrent(nn.LSTM):  # type: ignore[misc]
    def forward(self, batch: torch.Tensor) -> torch.Tensor:
        self.flatten_parameters()
        return super().forward(batch)[0]


MODELS = {
    "convolutional net": (
        nn.Sequential(nn.Conv2d(3, 16, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Conv2d(16, 8, 3)),
        (8, 3, 32, 32),
    ),
    "LSTM": (Recurrent(64, 64, 2, batch_first=True), (8, 12, 64)),
    "transformer layer": (
        nn.TransformerEncoderLayer(64, 4, 128, dropout=0, batch_first=True),
        (8, 12, 64),
    ),
}


def compare(name: str) -> None:
    model, batch = MODELS[name][0].cuda(), torch.rand(MODELS[name][1]).cuda()
    labtools.compare(model, lambda: nn.DataParallel(model)(batch), lambda: model(batch), name + " ")


for name in MODELS:
    compare(name)
