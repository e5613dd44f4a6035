import pytest

from torchrepro.evidence.redaction import scrubbed
from torchrepro.evidence.secrets import secret_arguments, secret_variables, without_secrets


@pytest.mark.parametrize(
    ("name", "value", "is_hidden"),
    [
        ("DB_PASSWORD", "letmein", True),
        ("MY_API_KEY", "plainwords", True),
        ("SOURCE", "https://files.invalid/a?sig=1", True),
        ("ACCOUNT", "hf_a1b2c3d4e5f6g7h8i9", True),
        ("PASSED_ON", "Tr0ub4dor&3", True),
        ("PASSED_ON", "bfloat16", False),
        ("SMTP_PASS_1", "letmein", True),
        ("MYSQL_PW", "letmein", True),
        ("LICENSE_KEY", "plain_words", True),
        ("STATE_KEY", "weight", False),
        ("MODEL", "Qwen2.5-0.5B-Instruct", False),
        ("ONEDNN_MAX_CPU_ISA", "AVX512_CORE_AMX_FP16", False),
    ],
)
def test_only_a_secret_gives_way_to_its_name(name, value, is_hidden):
    secrets = secret_variables({name: value}, passed_on=["PASSED_ON"])
    assert without_secrets(f"got {value}", secrets) == f"got {f'<{name}>' if is_hidden else value}"


@pytest.mark.parametrize(
    ("args", "secrets"),
    [
        ("--hf-token abcdefgh --lr 0.00001", {"abcdefgh": "HF_TOKEN"}),
        ("--password=ab=cdefgh", {"ab=cdefgh": "PASSWORD"}),
        ("--fast wandb.api_key=abcdefgh", {"abcdefgh": "WANDB_API_KEY"}),
        ("hf_abcdefghijklmnopqr", {"hf_abcdefghijklmnopqr": "SECRET_1"}),
        ("--url https://a.invalid/b?sig=123456", {"https://a.invalid/b?sig=123456": "SECRET_1"}),
        ("--max-token 1000000 --key weights --tokenizer bert-base --pad-token <|end|>", {}),
        ("--key layer1.0.conv1.weight --keypoint-model resnet50 --token-dropout 0.0001", {}),
        ("--revision 0123456789abcdef0123 --key-file id.json https://a.invalid/b", {}),
    ],
)
def test_secrets_among_a_scripts_arguments(args, secrets):
    assert secret_arguments(args.split()) == secrets


def test_a_token_in_a_header():
    assert secret_arguments(["--header", "Authorization: Bearer abcdefgh"]) == {
        "abcdefgh": "SECRET_1"
    }
    assert without_secrets("abcdefgh", {"Bearer abcdefgh": "API_TOKEN"}) == "<API_TOKEN>"


def test_a_secret_is_hidden_however_it_is_printed():
    value = "pa\\ss w0rd"
    assert without_secrets(f"{value!r} pa%5Css%20w0rd", {value: "P"}) == "'<P>' <P>"


@pytest.mark.parametrize(
    ("text", "stored"),
    [
        ("https://me:p@ss@a.invalid/b", "https://a.invalid/b"),
        (
            "https://a.invalid/b?X-Amz-Signature=0a1b2c3d&v=2",
            "https://a.invalid/b?X-Amz-Signature=HIDDEN&v=2",
        ),
        (
            "/a/b/site-packages/x.py,/c/d /e/lib/python3.7/os.py",
            "site-packages/x.py,/c/d python3.7/os.py",
        ),
        ("/a//b/dist-packages/x.py a/site-packages/y", "/a/site-packages/x.py a/site-packages/y"),
    ],
)
def test_what_is_stored_of_addresses_and_paths(text, stored):
    assert scrubbed(text) == stored


def test_a_secret_that_was_shortened_to_its_ends_stays_hidden():
    secret = "SEKRET0123456789abcdefghijklmnop"
    shown = without_secrets(f"assert '{secret[:12]}...{secret[-13:]}' == 'x'", {secret: "KEY"})
    assert shown == "assert '<KEY>...<KEY>' == 'x'"
