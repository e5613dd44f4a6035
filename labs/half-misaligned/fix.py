from torch import nn


class AlignedDataParallel(nn.DataParallel):
    """DataParallel whose replicas get an aligned copy of any misaligned weight."""

    def replicate(self, module, device_ids):
        replicas = super().replicate(module, device_ids)
        for replica in replicas:
            for original, copy in zip(module.modules(), replica.modules()):
                for name in [*original._parameters, *original._buffers]:
                    tensor = getattr(copy, name)
                    if tensor is None or tensor.data_ptr() % 16 == 0:
                        continue
                    if name in copy._parameters:  # before torch 1.5
                        copy._parameters[name] = tensor.clone()
                    else:
                        setattr(copy, name, tensor.clone())
        return replicas
