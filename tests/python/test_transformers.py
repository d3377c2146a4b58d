"""Real models, through transformers."""

import shutil

import outside
import pytest
import safetensors.torch
import tokenizers
import torch
import transformers
from samples import assert_same, pack

import headrace
from headrace import _mirror

TOKENS = torch.tensor([[464, 1182, 16740, 10732, 660, 284, 262]])


@pytest.fixture(scope="module")
def distilgpt2():
    """A folder of the hub's cache, whose files are symbolic links."""
    import huggingface_hub

    try:
        huggingface_hub.hf_hub_download("distilbert/distilgpt2", "config.json")
        return huggingface_hub.hf_hub_download("distilbert/distilgpt2", "model.safetensors").rpartition("/")[0]
    except Exception as error:
        outside.skip_or_fail(f"cannot download distilgpt2: {error}")


def bytes_read(device):
    return sum(row.bytes_read for row in headrace.stats() if row.device == device)


def assert_patch_changes_nothing(folder, device, **options):
    def load():
        placement = {} if device == "cpu" else {"device_map": device}
        return transformers.AutoModelForCausalLM.from_pretrained(folder, **placement, **options)

    before = bytes_read(device)
    with headrace.patch_transformers(), headrace.patch_transformers():
        ours = load()
    after = bytes_read(device)
    theirs = load()
    assert after - before >= sum(weight.nbytes for weight in ours.parameters())
    assert bytes_read(device) == after
    assert_same(ours.state_dict(), theirs.state_dict(), device)
    with torch.no_grad():
        tokens = TOKENS.to(device) % ours.config.vocab_size
        assert torch.equal(ours(tokens).logits, theirs(tokens).logits)


def test_distilgpt2_loads_bit_for_bit(distilgpt2, device):
    expected = safetensors.torch.load_file(f"{distilgpt2}/model.safetensors")
    assert_same(headrace.load_safetensors(distilgpt2, device), expected, device)


def test_distilgpt2_gives_the_same_logits(distilgpt2, device):
    assert_patch_changes_nothing(distilgpt2, device)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_sharded_mixture_of_experts(tmp_path, device, dtype):
    """Its experts are saved apart and joined as they are loaded."""
    sizes = {"hidden_size": 32, "intermediate_size": 48, "num_attention_heads": 4, "num_key_value_heads": 2}
    config = transformers.MixtralConfig(vocab_size=100, num_hidden_layers=2, num_local_experts=4, **sizes)
    transformers.MixtralForCausalLM(config).save_pretrained(tmp_path, max_shard_size="40KB")
    assert_patch_changes_nothing(tmp_path, device, dtype=dtype, experts_implementation="eager")


@pytest.fixture
def prefix(bucket, tmp_path, monkeypatch):
    """The folder behind s3://bucket/llama, which has a model in shards and its tokenizer."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    sizes = {"hidden_size": 32, "intermediate_size": 48, "num_attention_heads": 4, "num_hidden_layers": 2}
    folder = bucket / "llama"
    model = transformers.LlamaForCausalLM(transformers.LlamaConfig(vocab_size=100, **sizes))
    model.save_pretrained(folder, max_shard_size="40KB")
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({"mill": 0, "race": 1}, "mill"))
    transformers.PreTrainedTokenizerFast(tokenizer_object=words).save_pretrained(folder)
    yield folder
    shutil.rmtree(folder)


def test_a_model_under_a_prefix(prefix, device):
    placement = {} if device == "cpu" else {"device_map": device}
    expected = transformers.AutoModelForCausalLM.from_pretrained(prefix).state_dict()
    with headrace.patch_transformers():
        for kind in (transformers.AutoModelForCausalLM, transformers.LlamaForCausalLM):
            assert_same(kind.from_pretrained("s3://bucket/llama", **placement).state_dict(), expected, device)
        assert transformers.AutoConfig.from_pretrained("s3://bucket/llama/").hidden_size == 32
        assert transformers.AutoTokenizer.from_pretrained("s3://bucket/llama").encode("race") == [1]
        with pytest.raises(FileNotFoundError, match="s3://bucket/lla"):
            transformers.AutoModel.from_pretrained("s3://bucket/lla")


def test_an_auto_class_with_a_copy_of_its_constructor_takes_a_prefix(prefix, monkeypatch):
    """As all have in transformers 5.17."""
    kind = transformers.AutoModelForCausalLM
    monkeypatch.setattr(kind, "from_pretrained", classmethod(kind.from_pretrained.__func__))
    with headrace.patch_transformers():
        assert kind.from_pretrained("s3://bucket/llama").config.hidden_size == 32


def test_a_packed_model_gives_the_same_logits(prefix, tmp_path, device):
    def logits(name):
        placement = {} if device == "cpu" else {"device_map": device}
        with torch.no_grad():
            return transformers.AutoModelForCausalLM.from_pretrained(name, **placement)(TOKENS.to(device) % 100).logits

    expected, packed = logits(prefix), pack(prefix, tmp_path / "packed")
    with pytest.raises(safetensors.SafetensorError):
        logits(packed)
    with headrace.patch_transformers():
        assert torch.equal(logits(packed), expected)
        assert torch.equal(logits(pack(prefix, "s3://bucket/packed-llama")), expected)


def test_a_mirror_gives_no_weights_without_the_patch(prefix):
    with headrace.patch_transformers():
        mirror = transformers.AutoModelForCausalLM.from_pretrained("s3://bucket/llama").name_or_path
    with pytest.raises(safetensors.SafetensorError):
        transformers.AutoModelForCausalLM.from_pretrained(mirror)


def test_a_prefix_that_has_changed_is_mirrored_again(prefix):
    with headrace.patch_transformers():
        config = transformers.AutoConfig.from_pretrained("s3://bucket/llama")
        config.vocab_size = 1000
        config.save_pretrained(prefix)
        assert transformers.AutoConfig.from_pretrained("s3://bucket/llama").vocab_size == 1000
        (prefix / "cut.safetensors").write_bytes(b"\xff" * 9)
        with pytest.raises(headrace.DamagedFileError, match=r"s3://bucket/llama/cut\.safetensors"):
            transformers.AutoConfig.from_pretrained("s3://bucket/llama")


def test_a_key_cannot_lead_out_of_its_mirror(prefix, monkeypatch):
    """`headrace serve` has no such keys, but S3 allows them."""
    entry = headrace.S3Entry("s3://bucket/llama/../../../config.json", False, 2, "", None)
    monkeypatch.setattr(headrace.S3Client, "list", lambda *_: [entry])
    with pytest.raises(OSError, match="cannot hold a file of this name"):
        _mirror.mirror("s3://bucket/llama")
