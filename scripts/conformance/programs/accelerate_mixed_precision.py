"""Train in float16 with Accelerate's loss scaling and gradient accumulation."""

import torch
from accelerate import Accelerator
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(21)
accelerator = Accelerator(mixed_precision="fp16", gradient_accumulation_steps=2)
x = torch.randn(256, 16)
y = x[:, :4].argmax(dim=1)
model = nn.Sequential(nn.Linear(16, 64), nn.GELU(), nn.Linear(64, 4)).to("cuda")
optimizer = torch.optim.SGD(model.parameters(), lr=0.3)
loader = DataLoader(TensorDataset(x, y), batch_size=32, pin_memory=True)
model, optimizer, loader = accelerator.prepare(model, optimizer, loader)

epochs = []
for _ in range(3):
    total = torch.zeros((), device="cuda")
    for inputs, labels in loader:
        with accelerator.accumulate(model):
            loss = nn.functional.cross_entropy(model(inputs), labels)
            accelerator.backward(loss)
            if accelerator.sync_gradients:
                accelerator.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            optimizer.zero_grad()
        total += loss.detach()
    epochs.append(round(total.item() / len(loader), 2))
print("RESULT", [*epochs, accelerator.scaler.get_scale()])
