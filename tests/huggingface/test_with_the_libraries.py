"""Models go in from memory or from a folder, and come out as objects or as a folder.

Weights that a library maps from a file are aligned otherwise, which changes how sums are rounded.
"""

import copy
import json
import os
import re
import sys
from pathlib import Path

import numpy
import pytest
import torch
from torch.testing import assert_close

import modelarchive
from support.capture import save
from support.huggingface import (
    TEXTS,
    TOKENS,
    edit_json,
    gpt2,
    image_of,
    library,
    lora,
    pipeline,
    same_logits,
    sentence_model,
    tokenizer,
    unmapped,
)
from support.repos import repo, write_files

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("run")]

REMOTE = {
    "settings.py": """
        from transformers import PretrainedConfig
        class TinyConfig(PretrainedConfig):
            model_type = "tiny"
    """,
    "modeling.py": """
        import torch
        from transformers import PreTrainedModel
        from .settings import TinyConfig
        class Tiny(PreTrainedModel):
            config_class = TinyConfig
            def __init__(self, config):
                super().__init__(config)
                self.table = torch.nn.Embedding(8, 2)
                self.post_init()
            def forward(self, ids):
                return self.table(ids) * self.config.gain
    """,
}


def back(obj):
    saved = save([obj])
    assert saved.report.warnings == []
    return saved.load()[0]


def exported(run, obj, folder="out"):
    modelarchive.save(obj, "m.marz")
    return run("export", "m.marz", folder, "--json")["warnings"]


def migrated(run):
    assert modelarchive.migrate("m").warnings == []
    assert run("export", "m.marz", "out", "--json")["warnings"] == []
    return modelarchive.load("m.marz", trust=True)


def causal(folder):
    return library().AutoModelForCausalLM.from_pretrained(folder)


def altered_tokenizer(name="BertTokenizerFast"):
    made = tokenizer(name)
    made.add_tokens(["<new>"])
    made.add_special_tokens({"bos_token": "[X]"})
    made.padding_side, made.truncation_side, made.model_max_length = "left", "left", 8
    made.chat_template = "{% for m in messages %}[X]{{ m.content }}{% endfor %}"
    return made


def behaviour(made):
    chat = made.apply_chat_template([{"role": "user", "content": "cat"}], tokenize=False)
    return dict(made(TEXTS, padding=True, truncation=True)), made(TEXTS).input_ids, chat


@pytest.mark.parametrize("name", ["BertTokenizerFast", "BertTokenizerLegacy"])
def test_a_tokenizer_keeps_what_was_set_after_it_was_made(run, name):
    made = altered_tokenizer(name)
    made.task = "ner"
    os.unlink("vocab.txt")
    loaded = back(made)
    assert (behaviour(copy.deepcopy(loaded)), loaded.task) == (behaviour(made), "ner")
    assert b"_special_tokens_map" not in save([made]).data
    assert exported(run, made) == []
    assert behaviour(type(made).from_pretrained("out")) == behaviour(made)


def test_a_tokenizers_own_steps_outrank_those_of_its_class():
    made = tokenizer()
    made.backend_tokenizer.normalizer = library("tokenizers").normalizers.Replace("cat", "the")
    assert back(made)(TEXTS) == made(TEXTS) != tokenizer()(TEXTS)
    made.save_pretrained("m")
    with pytest.warns(modelarchive.ArchiveWarning, match="follows its tokenizer.json"):
        assert modelarchive.load("m", trust=True)["tokenizer"](TEXTS) == made(TEXTS)


def test_a_folders_tokenizer_adds_the_special_tokens_that_its_file_states():
    made = tokenizer()
    steps = library("tokenizers").processors
    made.backend_tokenizer.post_processor = steps.BertProcessing(("[MASK]", 4), ("[UNK]", 1))
    made.save_pretrained("m")
    with pytest.warns(modelarchive.ArchiveWarning, match="follows its tokenizer.json"):
        assert modelarchive.load("m", trust=True)["tokenizer"]("cat").input_ids == [1, 6, 4]


def test_private_settings_and_edited_arrays_come_back():
    made, extractor = tokenizer(), library().WhisperFeatureExtractor()
    made._pad_token_type_id = 4
    extractor.mel_filters *= 2
    assert back(made).pad_token_type_id == 4
    assert (back(extractor).mel_filters == extractor.mel_filters).all()


def test_an_export_says_that_it_lacks_a_tokenizer_of_your_own(run):
    class Mine(library().BertTokenizer): ...

    tokenizer()
    assert "call its save_pretrained" in exported(run, Mine("vocab.txt"))[0]


def test_a_sentencepiece_vocabulary_asks_for_its_library(monkeypatch):
    from modelarchive_migrations.transformers.tokenizer import rebuild_tokenizer

    monkeypatch.setitem(sys.modules, "sentencepiece", None)
    with pytest.raises(modelarchive.MigrationError, match="pip install sentencepiece"):
        rebuild_tokenizer(library(), "T5Tokenizer", {"spiece.model": b""})


def test_a_release_that_gives_other_ids_is_noticed(monkeypatch):
    made = tokenizer("BertTokenizerLegacy")
    saved = save([made])
    monkeypatch.setattr(type(made), "_tokenize", lambda self, text, **_: text.split())
    with pytest.warns(modelarchive.ArchiveWarning, match="gives other ids than when it was saved"):
        saved.load()


def test_a_processor_and_its_parts_come_back(run):
    sound = numpy.linspace(-1, 1, 800)
    extractor = library().Wav2Vec2FeatureExtractor()
    Path("vocab.json").write_text('{"<pad>": 0, "<unk>": 1, "|": 2, "c": 3}')
    made = library().Wav2Vec2Processor(extractor, library().Wav2Vec2CTCTokenizer("vocab.json"))
    extractor.do_normalize, made.tokenizer.padding_side = False, "left"

    def outputs(processor):
        heard = processor(sound, sampling_rate=16000).input_values[0].tolist()
        return heard, processor.tokenizer(TEXTS, padding=True).input_ids

    assert outputs(back(made)) == outputs(made)
    assert exported(run, made) == []
    loaded = modelarchive.load("out", trust=True)
    assert outputs(loaded["processor"]) == outputs(made)
    assert exported(run, loaded, "same") == []
    loaded["tokenizer"].padding_side = "right"
    assert "differs from the processor's" in exported(run, loaded, "other")[0]
    assert library().AutoTokenizer.from_pretrained("other").padding_side == "right"


def test_a_saved_model_is_exported_for_from_pretrained(run):
    model = gpt2().bfloat16()
    model.generation_config.max_new_tokens = 3
    assert exported(run, {"model": model, "tokenizer": altered_tokenizer(), "epoch": 1}) == []
    opened = causal("out")
    assert same_logits(opened, model)
    assert opened.generation_config.max_new_tokens == 3
    opened = library().AutoTokenizer.from_pretrained("out")
    assert behaviour(opened) == behaviour(altered_tokenizer())


def test_an_export_says_what_from_pretrained_would_lose(run):
    model = gpt2()
    model.transformer.ln_f.eps = 1.0
    model.transformer.wte.half().register_forward_hook(lambda module, args, output: output * 2)
    of_dtypes, of_attributes = exported(run, model)
    assert "float16 and float32" in of_dtypes
    assert "the hooks of transformer.wte, transformer.ln_f.eps" in of_attributes


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_the_hook_of_gradient_checkpointing_is_no_loss(run):
    model = gpt2()
    model.gradient_checkpointing_enable()
    assert model.transformer.wte._forward_hooks
    assert exported(run, model) == []


def test_a_folders_old_files_do_not_overrule_what_was_saved_anew(run):
    base = gpt2()
    base.save_pretrained("m")
    lora(base).save_pretrained("m")
    altered_tokenizer().save_pretrained("m")
    write_files("m", {"special_tokens_map.json": '{"pad_token": "[PAD]"}', "a/config.json": "{}"})
    loaded = modelarchive.load("m", trust=True)
    loaded["model"] = loaded["model"].merge_and_unload()
    loaded["tokenizer"].pad_token, loaded["tokenizer"].chat_template = "[MASK]", None
    assert exported(run, loaded) == []
    opened = library().AutoTokenizer.from_pretrained("out")
    assert (opened.pad_token, opened.chat_template) == ("[MASK]", None)
    assert same_logits(causal("out"), loaded["model"])
    assert os.path.exists("out/a/config.json")


def test_a_checkpoint_keeps_its_dotted_names_and_gains_a_folder(run):
    from safetensors.torch import load_file

    model = gpt2()
    assert exported(run, {"model": model, "step": torch.tensor(3)}) == []
    assert {name.partition(".")[0] for name in load_file("out/model.safetensors")} == {
        "model",
        "step",
    }
    assert same_logits(causal("out/pretrained/model"), model)


def test_several_models_get_a_folder_each(run):
    models = {"teacher": gpt2(), "student": gpt2()}
    assert exported(run, models) == []
    assert all(same_logits(causal(f"out/pretrained/{name}"), models[name]) for name in models)


@pytest.mark.parametrize("options", [{}, {"use_dora": True, "modules_to_save": ["ln_f"]}])
def test_a_peft_model_is_exported_as_an_adapter_and_its_base(run, options):
    model = lora(gpt2(), **options)
    with torch.no_grad():
        for weight in model.parameters():
            weight.add_(torch.rand_like(weight))
    assert exported(run, model) == []
    assert same_logits(library("peft").PeftModel.from_pretrained(causal("out/base"), "out"), model)


@pytest.mark.parametrize("options", [{"init_lora_weights": "pissa"}, {"bias": "all"}, {}])
def test_an_adapter_names_its_published_base_only_if_it_fits_that(run, options):
    peft, base = library("peft"), gpt2()
    base.name_or_path = "org/base"
    config = peft.LoraConfig(r=2, fan_in_fan_out=True, **options)
    # The adapter has the name of a module.
    model = peft.get_peft_model(base, config, adapter_name="attn").eval()
    assert len(exported(run, model)) == bool(options)
    named = json.loads(Path("out/adapter_config.json").read_text())["base_model_name_or_path"]
    assert named == (None if options else "org/base")
    assert same_logits(peft.PeftModel.from_pretrained(causal("out/base"), "out"), model)


def test_an_adapter_that_transformers_added_can_still_be_turned_off():
    model = gpt2()
    plain = copy.deepcopy(model)
    model.add_adapter(library("peft").LoraConfig(fan_in_fan_out=True, init_lora_weights=False))
    loaded = back(model)
    assert same_logits(loaded, model)
    loaded.disable_adapters()
    assert same_logits(loaded, plain)


@pytest.mark.parametrize("form", ["sharded", "bin"])
def test_a_folder_is_one_model(run, form):
    model = gpt2()
    model.generation_config.max_new_tokens = 3
    model.save_pretrained("m", max_shard_size="20KB" if form == "sharded" else "1GB")
    if form == "bin":
        os.unlink("m/model.safetensors")
        torch.save(model.state_dict(), "m/pytorch_model.bin")
    tokenizer().save_pretrained("m")
    with pytest.raises(modelarchive.UntrustedArchiveError):
        modelarchive.load("m")
    loaded = migrated(run)
    assert same_logits(loaded["model"], model)
    assert loaded["model"].lm_head.weight is loaded["model"].transformer.wte.weight
    assert loaded["model"].generation_config.max_new_tokens == 3
    assert loaded["tokenizer"](TEXTS) == tokenizer()(TEXTS)
    assert same_logits(causal("out"), model)


def test_weights_that_the_folder_lacks_are_told_of():
    gpt2().save_pretrained("m")
    edit_json("m/config.json", n_layer=3)
    with pytest.warns(modelarchive.ArchiveWarning, match=r"random values for transformer\.h\.2"):
        modelarchive.load("m", trust=True)


def test_weights_of_another_shape_are_named():
    gpt2().save_pretrained("m")
    edit_json("m/config.json", n_positions=3)
    with pytest.raises(modelarchive.MigrationError, match=r"transformer\.wpe\.weight"):
        modelarchive.load("m", trust=True)


def test_a_broken_tokenizer_does_not_cost_the_model():
    model = gpt2()
    model.save_pretrained("m")
    write_files("m", {"tokenizer.json": "{}"})
    with pytest.warns(modelarchive.ArchiveWarning, match="tokenizer is None"):
        assert same_logits(modelarchive.load("m", trust=True)["model"], model)


def test_a_folder_with_an_adapter_and_its_base(run):
    base = gpt2()
    base.save_pretrained("m")
    model = lora(base)
    model.save_pretrained("m")
    assert same_logits(migrated(run)["model"], model)
    assert os.path.exists("out/adapter_model.safetensors")


def test_training_resumes_from_an_exported_checkpoint(run):
    def train(folder, **resume):
        options = {"max_steps": 4, "save_steps": 2, "per_device_train_batch_size": 1}
        arguments = library().TrainingArguments(folder, use_cpu=True, report_to=[], **options)
        data = [{"input_ids": TOKENS[0] + n, "labels": TOKENS[0] + n} for n in range(4)]
        trainer = library().Trainer(gpt2(), arguments, train_dataset=data)
        trainer.train(**resume)
        return trainer.model.eval()

    whole = train("first")
    os.rename("first/checkpoint-2", "m")
    assert migrated(run).keys() == {"model", "optimizer", "scheduler", "rng_state", "files"}
    assert same_logits(train("second", resume_from_checkpoint="out"), whole)


@pytest.mark.parametrize("is_remote", [True, False])
def test_a_class_that_is_not_the_librarys_is_archived(run, tmp_path, is_remote):
    package = {f"mine/{name}": text for name, text in REMOTE.items()}
    with repo(tmp_path / "repo", package) as load:
        model = load("mine.modeling").Tiny(load("mine.settings").TinyConfig(gain=3))
        model.save_pretrained("m")
    if is_remote:
        write_files("m", REMOTE)
        classes = {"AutoConfig": "settings.TinyConfig", "AutoModel": "modeling.Tiny"}
        edit_json("m/config.json", auto_map=classes)
    else:
        assert "pass source=" in modelarchive.migrate("m", dry_run=True).warnings[0]
    example = modelarchive.Example(TOKENS, outputs=model(TOKENS), path="model")
    source = None if is_remote else write_files("code", package)
    assert modelarchive.migrate("m", source=source, examples=[example]).ok
    with pytest.raises(modelarchive.UntrustedArchiveError, match=r"Tiny \(archived source\)"):
        modelarchive.load("m.marz")
    loaded = modelarchive.load("m.marz", trust=True, check=True)
    assert torch.equal(back(loaded)["model"](TOKENS), model(TOKENS))
    assert any("Tiny.from_pretrained" in doubt for doubt in exported(run, loaded)) != is_remote
    assert ("auto_map" in Path("out/config.json").read_text()) == is_remote


def test_a_sentence_model_in_and_out(run):
    model = sentence_model()
    model.max_seq_length, model.truncate_dim = 6, 3
    model.prompts, model.default_prompt_name = {"query": "the "}, "query"
    expected = model.encode(TEXTS)
    loaded, weights = back([model, list(model.parameters())])
    assert (loaded.encode(TEXTS) == expected).all()
    assert {*map(id, weights)} == {*map(id, loaded.parameters())}
    assert exported(run, model) == []
    assert_close(type(model)("out").encode(TEXTS)[:, :3], expected)
    os.rename("out", "m")
    os.unlink("m.marz")
    assert_close(migrated(run)["model"].encode(TEXTS)[:, :3], expected)
    assert_close(type(model)("out").encode(TEXTS)[:, :3], expected)
    edit_json("m/config.json", auto_map={"AutoModel": "modeling.Other"})
    with pytest.raises(modelarchive.MigrationError, match="remote code"):
        modelarchive.load("m", trust=True)


def test_a_sentence_models_layers_keep_their_settings(run):
    model = sentence_model()
    model[2].activation_function = torch.nn.Softplus(beta=3)
    assert (back(model).encode(TEXTS) == model.encode(TEXTS)).all()
    assert "activation_function.beta" in exported(run, model)[0]
    model[2].linear = torch.nn.Linear(8, 3)
    saved = save([model], carry=False)
    assert "do not bring it back" in saved.report.warnings[0]
    assert (saved.load()[0].encode(TEXTS) == model.encode(TEXTS)).all()


@pytest.mark.parametrize("activation", [torch.nn.Softplus(beta=3), lambda x: x * 3])
def test_a_cross_encoder_keeps_its_activation(run, activation):
    sentence_model()
    model = unmapped(
        library("sentence_transformers").CrossEncoder("bert", activation_fn=activation)
    )
    assert back(model).predict(TEXTS[:2]) == model.predict(TEXTS[:2])
    assert "activation_fn" in exported(run, model)[0]


def test_a_sentence_model_with_a_hook_keeps_it():
    model = sentence_model()
    model[2].linear.register_forward_hook(lambda module, args, output: output * 2)
    saved = save([model], carry=False)
    assert "has a hook" in saved.report.warnings[0]
    assert saved.load()[0].encode(TEXTS).tolist() == model.encode(TEXTS).tolist()


def test_a_pipeline_in_and_out(run):
    made = pipeline()
    assert (image_of(back(made)) == image_of(made)).all()
    assert b"ResnetBlock2D" not in save([made]).data
    assert exported(run, made) == []
    assert_close(image_of(type(made).from_pretrained("out")), image_of(made))
    os.rename("out", "m")
    os.unlink("m.marz")
    assert_close(image_of(migrated(run)["model"]), image_of(made))
    assert_close(image_of(type(made).from_pretrained("out")), image_of(made))
    unet = modelarchive.load("out/unet", trust=True)["model"]
    assert_close(unet.state_dict(), made.unet.state_dict(), rtol=0, atol=0)


def test_a_pipeline_keeps_what_was_set_after_it_was_made():
    diffusers, made = library("diffusers"), pipeline()
    # The constructor would turn this into a DDIMScheduler.
    made.scheduler, made.task = diffusers.DDPMScheduler(), "faces"
    loaded = back(made)
    assert (type(loaded.scheduler), loaded.task) == (diffusers.DDPMScheduler, "faces")
    swap = diffusers.EulerDiscreteScheduler.from_config
    assert swap(loaded.scheduler.config).config.timestep_spacing == "linspace"


def test_the_manuals_code_runs():
    page = (Path(__file__).parents[2] / "docs/huggingface.md").read_text("utf-8")
    gpt2().save_pretrained("my-model")
    tokenizer().save_pretrained("my-model")
    exec("\n".join(re.findall(r"^```py\n(.*?)^```", page, re.M | re.S)), {})
    assert os.path.exists("tuned.marz")
