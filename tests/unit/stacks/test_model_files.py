import pytest

from torchrepro.stacks.model_files import needed_files

PLAIN = "config.json model.safetensors pytorch_model.bin tf_model.h5 onnx/a.json"
PIPELINE = (
    "model_index.json v1-pruned.safetensors v1.ckpt unet/m.safetensors unet/m.fp16.safetensors "
    "unet/m.non_ema.safetensors unet/m.bin vae/m.safetensors"
)


@pytest.mark.parametrize(
    ("names", "changes", "needed"),
    [
        (PLAIN, {}, "config.json model.safetensors"),
        (PLAIN, {"has_safetensors": False}, "config.json pytorch_model.bin"),
        (PLAIN, {"weights": False}, "config.json"),
        (
            "model.safetensors 2_Dense/pytorch_model.bin",
            {},
            "2_Dense/pytorch_model.bin model.safetensors",
        ),
        (
            "m-1.safetensors m.safetensors.index.json m.bin.index.json consolidated.safetensors",
            {},
            "m-1.safetensors m.safetensors.index.json",
        ),
        (PIPELINE, {}, "model_index.json unet/m.safetensors vae/m.safetensors"),
        (
            PIPELINE,
            {"variants": ["fp16"]},
            "model_index.json unet/m.fp16.safetensors vae/m.safetensors",
        ),
    ],
)
def test_one_copy_of_each_set_of_weights_is_fetched(names, changes, needed):
    usual = {"weights": True, "variants": [""], "has_safetensors": True}
    assert needed_files(names.split(), **usual | changes) == needed.split()
