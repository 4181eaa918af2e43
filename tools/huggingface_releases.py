"""Saves real Hugging Face models under old releases, and compares them under the installed ones.

    python tools/huggingface_releases.py WORK_FOLDER

It installs the old releases into that folder, and downloads about 600 MB of models.
"""

import json
import os
import string
import subprocess
import sys
import warnings
from pathlib import Path

import numpy
import torch

import modelarchive

RELEASES = {
    "4.36": "transformers==4.36.2 tokenizers==0.15.2 huggingface_hub==0.24.7 "
    "sentencepiece protobuf",
    "4.46": "transformers==4.46.3 tokenizers==0.20.3 huggingface_hub==0.26.5 peft==0.13.2 "
    "accelerate==1.1.1 sentence-transformers==3.3.1 diffusers==0.31.0",
}
TOKENIZERS = (
    "google-bert/bert-base-uncased",
    "distilbert/distilgpt2",
    "FacebookAI/roberta-base",
    "google-t5/t5-small",
)
UNUSUAL = ["Ünïcödé \ufb01 \uff12", "你好世界", "Привет", "<new> x<new>y [X] z", "  a  ", "😀", ""]
TEXTS = [*filter(None, (Path(__file__).parents[1] / "LICENSE").read_text().splitlines()), *UNUSUAL]


def downloaded(name, weights=False):
    from huggingface_hub import snapshot_download

    patterns = ["*.json", "*.txt", "*.model", *["model.safetensors"] * weights]
    return snapshot_download(name, allow_patterns=patterns)


def tokenizer(folder, is_fast):
    import transformers

    made = transformers.AutoTokenizer.from_pretrained(folder, use_fast=is_fast)
    made.add_tokens(["<new>"])
    made.add_special_tokens({"additional_special_tokens": ["[X]"], "pad_token": "[PAD]"})
    made.padding_side, made.truncation_side, made.model_max_length = "left", "left", 12
    made.chat_template = "{% for m in messages %}[X]{{ m.role }}: {{ m.content }}{% endfor %}"
    return made


def ids_of(made):
    chat = made.apply_chat_template([{"role": "user", "content": "Hi"}], tokenize=False)
    alone = [made(text, verbose=False).input_ids for text in [*TEXTS, chat]]
    return alone + made(TEXTS, padding=True, truncation=True).input_ids


def sentence_model(folder):
    from sentence_transformers import SentenceTransformer

    return SentenceTransformer(folder, device="cpu")


def pipeline():
    import diffusers
    import transformers

    words = [letter + end for letter in string.ascii_lowercase for end in ("", "</w>")]
    words += ["<|startoftext|>", "<|endoftext|>"]
    Path("vocab.json").write_text(json.dumps({word: n for n, word in enumerate(words)}))
    Path("merges.txt").write_text("#version: 0.2\n")
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 2}
    config = transformers.CLIPTextConfig(vocab_size=len(words), num_hidden_layers=1, **sizes)
    unet = diffusers.UNet2DConditionModel(
        sample_size=8,
        block_out_channels=(8, 8),
        norm_num_groups=4,
        cross_attention_dim=8,
        down_block_types=("CrossAttnDownBlock2D", "DownBlock2D"),
        up_block_types=("UpBlock2D", "CrossAttnUpBlock2D"),
    )
    return diffusers.StableDiffusionPipeline(
        diffusers.AutoencoderKL(block_out_channels=(8,), norm_num_groups=4).eval(),
        transformers.CLIPTextModel(config).eval(),
        transformers.CLIPTokenizerFast("vocab.json", "merges.txt", model_max_length=16),
        unet.eval(),
        diffusers.DDIMScheduler(steps_offset=1, clip_sample=False),
        None,
        None,
        requires_safety_checker=False,
    )


def image_of(made):
    seeded = torch.Generator().manual_seed(0)
    return made("a cat", num_inference_steps=2, generator=seeded, output_type="np").images


def cases(release, folders):
    """Each has a name, a way to make the object, and a way to get its outputs."""
    if release == "4.46":
        yield "MiniLM", lambda: sentence_model(folders["MiniLM"]), lambda made: made.encode(TEXTS)
        yield "stable-diffusion", pipeline, image_of
        return
    for name in TOKENIZERS:
        for kind in ("slow", "fast"):
            made = lambda name=name, kind=kind: tokenizer(folders[name], kind == "fast")  # noqa: E731
            yield f"{name.partition('/')[2]}-{kind}", made, ids_of


def save(release):
    for name, make, outputs in cases(release, json.loads(Path("folders.json").read_text())):
        modelarchive.save(made := make(), f"{name}.marz")
        torch.save(outputs(made), f"{name}.pt")


def compared(old, new):
    if isinstance(old, list):
        return f"{sum(a == b for a, b in zip(old, new, strict=True))} of {len(old)} lists of ids"
    return f"largest difference {numpy.abs(old - new).max():.1e}"


def there_and_back():
    import transformers

    folder = downloaded("distilbert/distilgpt2", weights=True)
    modelarchive.migrate(folder, "distilgpt2.marz")
    export = [sys.executable, "-m", "modelarchive", "export", "distilgpt2.marz", "exported"]
    subprocess.run(export, check=True, stdout=subprocess.DEVNULL)
    ids = transformers.AutoTokenizer.from_pretrained(folder)(TEXTS[2], return_tensors="pt")
    first, last = map(transformers.AutoModelForCausalLM.from_pretrained, (folder, "exported"))
    loaded = modelarchive.load("distilgpt2.marz", trust=True)["model"]
    logits = [model(**ids).logits.detach().numpy() for model in (first, loaded, last)]
    print("distilgpt2 loaded:", compared(logits[0], logits[1]))
    print("distilgpt2 exported:", compared(logits[0], logits[2]))


def main(script):
    folders = {name: downloaded(name) for name in TOKENIZERS}
    folders["MiniLM"] = downloaded("sentence-transformers/all-MiniLM-L6-v2", weights=True)
    Path("folders.json").write_text(json.dumps(folders))
    for release, pins in RELEASES.items():
        if not os.path.exists(release):
            pip = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", release]
            subprocess.run([*pip, *pins.split()], check=True)
        paths = os.pathsep.join([os.path.abspath(release), os.environ.get("PYTHONPATH", "")])
        environment = os.environ | {"PYTHONPATH": paths}
        subprocess.run([sys.executable, script, ".", release], env=environment, check=True)
        for name, _, outputs in cases(release, folders):
            loaded = modelarchive.load(f"{name}.marz", trust=True)
            old = torch.load(f"{name}.pt", weights_only=False)
            print(f"{name} from {release}:", compared(old, outputs(loaded)))
    there_and_back()


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "It was written with")
    script = os.path.abspath(__file__)
    os.makedirs(sys.argv[1], exist_ok=True)
    os.chdir(sys.argv[1])
    if len(sys.argv) > 2:
        save(sys.argv[2])
    else:
        main(script)
