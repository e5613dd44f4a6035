"""Fit and validate a convolutional classifier with Lightning and TorchMetrics."""

import lightning
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset
from torchmetrics.classification import MulticlassAccuracy


class Classifier(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        layers = [nn.Conv2d(1, 4, 3), nn.BatchNorm2d(4), nn.ELU(), nn.AvgPool2d(2)]
        self.net = nn.Sequential(*layers, nn.Flatten(), nn.Linear(36, 3))
        self.accuracy = MulticlassAccuracy(3)

    def training_step(self, batch, _index):
        return nn.functional.cross_entropy(self.net(batch[0]), batch[1])

    def validation_step(self, batch, _index):
        logits = self.net(batch[0])
        self.accuracy(logits, batch[1])
        self.log("accuracy", self.accuracy)
        self.log("loss", nn.functional.cross_entropy(logits, batch[1]))

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.05, momentum=0.9)


torch.manual_seed(22)
torch.backends.cudnn.allow_tf32 = False
labels = torch.randint(3, (96,))
images = torch.randn(96, 1, 8, 8) + 0.3 * labels.view(-1, 1, 1, 1)
loader = DataLoader(TensorDataset(images, labels), batch_size=16, pin_memory=True)
trainer = lightning.Trainer(
    accelerator="cuda",
    devices=1,
    max_epochs=2,
    logger=False,
    enable_checkpointing=False,
    enable_progress_bar=False,
)
trainer.fit(Classifier(), loader, loader)
print("RESULT", [round(trainer.callback_metrics[k].item(), 4) for k in ("loss", "accuracy")])
