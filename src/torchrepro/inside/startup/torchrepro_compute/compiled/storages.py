"""The memory that a launch was given: the whole storage of each tensor among its arguments."""

from typing import Any, Dict, Optional, Sequence

from torchrepro_compute import layer
from torchrepro_compute.compiled.failures import Unsupported


class Storage:
    def __init__(self, start: int, size: int, is_on_card: bool) -> None:
        self.start, self.size, self.is_on_card = start, size, is_on_card


class Storages:
    def __init__(self, tensors: Sequence[Any]) -> None:
        self._by_start: Dict[int, Storage] = {}
        self._by_pointer: Dict[int, Storage] = {0: Storage(0, 0, True)}
        for tensor in tensors:
            whole = tensor.untyped_storage()
            storage = Storage(whole.data_ptr(), whole.nbytes(), tensor.is_cuda)
            storage = self._by_start.setdefault(storage.start, storage)
            self._by_pointer.setdefault(tensor.data_ptr(), storage)

    def of_argument(self, pointer: int) -> Optional[Storage]:
        return self._by_pointer.get(pointer)

    def holding(self, address: int) -> Storage:
        for storage in self._by_start.values():
            if 0 <= address - storage.start < storage.size:
                return storage
        raise Unsupported("it follows a pointer that leads to none of its arguments")

    def can_be_reached(self) -> bool:
        """In a graph's replay."""
        return all(layer.can_reach(each.start, each.size) for each in self._by_start.values())

    def forget(self, pointers: Sequence[int]) -> None:
        for pointer in pointers:
            storage = self.of_argument(pointer) or self.holding(pointer)
            layer.set_known(storage.start, storage.size, False)
            if not storage.is_on_card:  # the script can read it unseen
                layer.report("readback", "pinned memory that a Triton kernel writes")
