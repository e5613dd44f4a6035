"""Resample audio, pass it through a learnable IIR filter and differentiate its mel features."""

import torch
import torchaudio.functional as audio
from torchaudio import transforms

torch.manual_seed(6)
torch.backends.cudnn.allow_tf32 = False
time = torch.arange(8000) / 16000
tones = torch.sin(2 * torch.pi * torch.tensor([[440.0], [930.0]]) * time)
waveform = (0.3 * tones + 0.05 * torch.randn(2, 8000)).cuda()
resample = transforms.Resample(16000, 8000).cuda()
mel = transforms.MelSpectrogram(8000, n_fft=256, hop_length=80, n_mels=20).cuda()
a = torch.tensor([1.0, -0.6, 0.2], device="cuda", requires_grad=True)
b = torch.tensor([0.4, 0.2, 0.1], device="cuda", requires_grad=True)

signal = audio.highpass_biquad(resample(waveform), 8000, 200)
filtered = audio.lfilter(signal, a, b, clamp=False)
features = mel(filtered).log1p()
features.mean().backward()
deltas = audio.compute_deltas(features.detach())
values = [filtered.norm(), features.mean(), deltas.norm(), a.grad.norm(), b.grad.norm()]
print("RESULT", [round(v.item(), 4) for v in values])
