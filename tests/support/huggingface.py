"""Tiny Hugging Face models and tokenizers, made as the tests run."""

import json
import string
from pathlib import Path

import pytest
import torch

TOKENS = torch.tensor([[1, 5, 2, 7]])
TEXTS = ["The cat sat", "a <new> CAT[X] on the mat, at last", "x"]
VOCABULARY = [
    *["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "the", "cat", "The"],
    *(start + letter for start in ("", "##") for letter in string.ascii_lowercase),
]


def library(name="transformers"):
    return pytest.importorskip(name)


def gpt2(**options):
    config = library().GPT2Config(n_layer=2, n_head=2, n_embd=8, vocab_size=64, **options)
    return library().GPT2LMHeadModel(config).eval()


def bert():
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 2}
    config = library().BertConfig(vocab_size=64, num_hidden_layers=1, **sizes)
    return library().BertModel(config).eval()


def tokenizer(name="BertTokenizerFast"):
    Path("vocab.txt").write_text("\n".join(VOCABULARY))
    return getattr(library(), name)("vocab.txt")


def lora(base, **options):
    peft = library("peft")
    config = peft.LoraConfig(r=2, fan_in_fan_out=True, init_lora_weights=False, **options)
    return peft.get_peft_model(base, config).eval()


def unmapped(model):
    """Weights that are mapped from a file are aligned otherwise, and round their sums otherwise."""
    for weight in model.parameters():
        weight.data = weight.data.clone()
    return model


def sentence_model():
    sentence_transformers = library("sentence_transformers")
    bert().save_pretrained("bert")
    tokenizer().save_pretrained("bert")
    model = sentence_transformers.SentenceTransformer("bert", device="cpu")
    modules = library(type(model[1]).__module__.rpartition(".")[0])
    model.append(modules.Dense(8, 4))
    return unmapped(model).eval()


def pipeline():
    diffusers = library("diffusers")
    unet = diffusers.UNet2DModel(
        sample_size=4,
        block_out_channels=(4,),
        norm_num_groups=2,
        attention_head_dim=2,
        down_block_types=("DownBlock2D",),
        up_block_types=("UpBlock2D",),
    )
    return diffusers.DDIMPipeline(unet.eval(), diffusers.DDIMScheduler(beta_end=0.01))


def image_of(pipeline):
    seeded = torch.Generator().manual_seed(0)
    return pipeline(num_inference_steps=2, generator=seeded, output_type="np").images


def same_logits(first, second):
    return torch.equal(first(TOKENS).logits, second(TOKENS).logits)


def edit_json(path, **changes):
    Path(path).write_text(json.dumps(json.loads(Path(path).read_text()) | changes))
