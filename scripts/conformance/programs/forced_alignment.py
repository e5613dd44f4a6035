"""Align a transcript with CTC emissions and score the same transcript with the CTC loss."""

import torch
import torchaudio.functional as audio

torch.manual_seed(5)
emissions = (2 * torch.randn(1, 40, 9)).cuda().log_softmax(-1)
transcript = torch.tensor([[3, 1, 4, 4, 7, 2]], dtype=torch.int32, device="cuda")

path, scores = audio.forced_align(emissions, transcript, blank=0)
spans = audio.merge_tokens(path[0], scores[0].exp())
loss = torch.nn.functional.ctc_loss(emissions.transpose(0, 1), transcript.long(), [40], [6])
starts = [span.start for span in spans]
print("RESULT", [*starts, round(scores.sum().item(), 4), round(loss.item(), 4)])
