"""Prefetch pinned batches on a side stream and score blurred copies with TorchMetrics."""

import torch
from torch.utils.data import DataLoader
from torchmetrics import MetricCollection
from torchmetrics.image import PeakSignalNoiseRatio, StructuralSimilarityIndexMeasure
from torchvision.transforms import v2

if __name__ == "__main__":
    torch.manual_seed(29)
    torch.backends.cudnn.allow_tf32 = False
    images = torch.randint(256, (24, 3, 32, 32), dtype=torch.uint8)
    loader = DataLoader(images, batch_size=6, num_workers=1, pin_memory=True)
    metrics = MetricCollection(
        {
            "psnr": PeakSignalNoiseRatio(data_range=1.0),
            "ssim": StructuralSimilarityIndexMeasure(data_range=1.0),
        }
    ).cuda()
    copies = torch.cuda.Stream()
    for batch in loader:
        with torch.cuda.stream(copies):
            clean = v2.functional.to_dtype(batch.cuda(non_blocking=True), scale=True)
        torch.cuda.current_stream().wait_stream(copies)
        clean.record_stream(torch.cuda.current_stream())
        metrics.update(v2.functional.gaussian_blur(clean, [5, 5], [0.7, 0.7]), clean)
    scores = metrics.compute()
    print("RESULT", [round(scores[name].item(), 4) for name in ("psnr", "ssim")])
