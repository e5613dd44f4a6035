"""Train a small speech transducer with torchaudio's RNN-T loss."""

import torch
import torchaudio
from torch import nn

torch.manual_seed(4)
torch.backends.cudnn.allow_tf32 = False
encoder = nn.LSTM(10, 16, batch_first=True)
predictor = nn.Embedding(8, 16)
joiner = nn.Linear(16, 8)
model = nn.ModuleList([encoder, predictor, joiner]).cuda()
frames = torch.randn(3, 14, 10).cuda()
targets = torch.randint(1, 8, (3, 5), dtype=torch.int32).cuda()
frame_lengths = torch.tensor([14, 11, 9], dtype=torch.int32, device="cuda")
target_lengths = torch.tensor([5, 3, 4], dtype=torch.int32, device="cuda")
criterion = torchaudio.transforms.RNNTLoss(blank=0)
optimizer = torch.optim.SGD(model.parameters(), lr=0.02)

losses = []
for _ in range(4):
    optimizer.zero_grad()
    audio, _ = encoder(frames)
    text = predictor(nn.functional.pad(targets, (1, 0)))
    logits = joiner(torch.tanh(audio[:, :, None] + text[:, None]))
    loss = criterion(logits, targets, frame_lengths, target_lengths)
    loss.backward()
    optimizer.step()
    losses.append(round(loss.item(), 4))
print("RESULT", losses)
