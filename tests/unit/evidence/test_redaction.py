import pytest

from torchrepro.evidence.redaction import without_secrets


@pytest.mark.parametrize(
    ("name", "value", "is_hidden"),
    [
        ("DB_PASSWORD", "letmein", True),
        ("MY_API_KEY", "plainwords", True),
        ("SOURCE", "https://files.invalid/a?sig=1", True),
        ("ACCOUNT", "hf_a1b2c3d4e5f6g7h8i9", True),
        ("STATE_KEY", "weight", False),
        ("MODEL", "Qwen2.5-0.5B-Instruct", False),
        ("ONEDNN_MAX_CPU_ISA", "AVX512_CORE_AMX_FP16", False),
    ],
)
def test_only_a_secret_gives_way_to_its_name(name, value, is_hidden):
    assert (
        without_secrets(f"got {value}", {name: value})
        == f"got {f'<{name}>' if is_hidden else value}"
    )
