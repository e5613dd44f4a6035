"""Preprocess images on the GPU in one process and send them to another through a queue."""

import torch
import torch.multiprocessing as mp
from torchvision.transforms.v2 import functional as vision


def produce(queue, finished):
    torch.manual_seed(15)
    for index in range(3):
        images = torch.rand(4, 3, 40, 40).cuda() * (index + 1)
        batch = vision.normalize(vision.resize(images, [16, 16]), [0.4] * 3, [0.25] * 3)
        ready = torch.cuda.Event(interprocess=True)
        ready.record()
        queue.put((batch, ready))
        finished.acquire(timeout=40)


if __name__ == "__main__":
    context = mp.get_context("spawn")
    queue, finished = context.Queue(), context.Semaphore(0)
    producer = context.Process(target=produce, args=(queue, finished), daemon=True)
    producer.start()
    torch.cuda.init()
    values = []
    for _ in range(3):
        batch, ready = queue.get(timeout=50)
        ready.wait()
        values += [batch.mean().item(), batch.std().item()]
        del batch, ready
        finished.release()
    producer.join()
    print("RESULT", [*[round(v, 4) for v in values], producer.exitcode])
