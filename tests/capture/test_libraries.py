"""`register_reducer`, and the built-in reducers for transformers and peft."""

import copy
import runpy
import sys

import pytest
import torch
from safetensors.torch import load_file
from torch import nn
from typer.testing import CliRunner

import modelarchive
from modelarchive.cli import app
from support.capture import install, save

TOKENS = torch.tensor([[1, 5, 2, 7]])


def test_a_reducer_carries_an_object_across_a_librarys_rewrite(tmp_path):
    def release(attribute):
        return {
            "churn.py": f"""
                class Scale(nn.Module):
                    def __init__(self, gain):
                        super().__init__()
                        self.{attribute} = gain
                    def forward(self, x): return x * self.{attribute}
                class Double(Scale): ...
            """
        }

    @modelarchive.register_reducer("churn.Scale")
    def _(scale):
        return (type(scale), (scale.gain,)) if scale.gain else None

    with install(tmp_path / "1", "churn", release("gain")) as load:
        saved = save(nn.Sequential(load("churn").Double(2)))
        declined = save([load("churn").Scale(0)])
    with install(tmp_path / "2", "churn", release("factor")):
        saved.assert_comes_back()
        assert declined.load()[0].gain == 0


def test_a_reducer_finds_a_class_that_hides_its_module(tmp_path):
    files = {"namesake/__init__.py": "from .Net import Net", "namesake/Net.py": "class Net: ..."}
    modelarchive.register_reducer("namesake.Net")(lambda _: (str, ("reduced",)))
    with install(tmp_path, "namesake", files) as load:
        assert save([load("namesake").Net()]).load() == ["reduced"]


def gpt2():
    transformers = pytest.importorskip("transformers")
    config = transformers.GPT2Config(n_layer=2, n_head=2, n_embd=8, vocab_size=16)
    return transformers.GPT2LMHeadModel(config).eval()


def lora(**options):
    peft = pytest.importorskip("peft")
    config = peft.LoraConfig(r=2, fan_in_fan_out=True, init_lora_weights=False, **options)
    return peft.get_peft_model(gpt2(), config).eval()


def second_adapter(model):
    model.add_adapter("other", copy.deepcopy(model.peft_config["default"]))
    model.set_adapter("other")
    model.eval()


def round_trip(model):
    saved = save({"model": model, "weights": list(model.parameters())})
    loaded = saved.load()
    assert torch.equal(loaded["model"](TOKENS).logits, model(TOKENS).logits)
    assert {*map(id, loaded["weights"])} == {*map(id, loaded["model"].parameters())}
    assert [w.requires_grad for w in loaded["weights"]] == [
        w.requires_grad for w in model.parameters()
    ]
    assert saved.report.warnings == []
    return saved


ALTERATIONS = {
    "none": lambda model: None,
    "new head": lambda model: setattr(model, "lm_head", nn.Linear(8, 3)),
    "layer cut": lambda model: model.transformer.h.pop(1),
    "layers swapped for one": lambda model: model.transformer.h.pop(0),
    "activation": lambda model: setattr(model.transformer.h[0].mlp, "act", nn.ReLU()),
    "attribute": lambda model: setattr(model.transformer.ln_f, "eps", 1.0),
    "config edited since": lambda model: setattr(model.config, "layer_norm_epsilon", 1.0),
    "hook": lambda model: model.transformer.wte.register_forward_hook(lambda m, i, out: out * 2),
    "forward": lambda model: setattr(model.transformer.ln_f, "forward", torch.tanh),
    "resized": lambda model: model.resize_token_embeddings(24),
    "hidden states asked for": lambda model: model(TOKENS, output_hidden_states=True),
    "half": lambda model: model.bfloat16(),
}


@pytest.mark.slow
@pytest.mark.parametrize("case", ALTERATIONS)
def test_a_transformers_model_comes_back_as_it_was_altered(case):
    model = gpt2()
    ALTERATIONS[case](model)
    assert b"GPT2Attention" not in round_trip(model).data


@pytest.mark.slow
def test_a_patched_transformers_class_is_refused(monkeypatch):
    model = gpt2()
    monkeypatch.setattr(type(model.transformer.h[0].mlp), "forward", lambda self, x: x)
    with pytest.raises(modelarchive.CaptureError, match=r"GPT2MLP\.forward has been replaced"):
        save([model])


@pytest.mark.slow
def test_a_library_in_any_folder_may_be_imported_but_may_not_patch(monkeypatch, tmp_path):
    (tmp_path / "speedups.py").write_text("def fused(self, x):\n    return x\n")
    (tmp_path / "speedups-1.0.dist-info").mkdir()
    (tmp_path / "speedups-1.0.dist-info/METADATA").write_text("Name: speedups\nVersion: 1.0\n")
    (tmp_path / "speedups-1.0.dist-info/RECORD").write_text("speedups.py,,\n")
    fused = runpy.run_path(str(tmp_path / "speedups.py"), run_name="speedups")["fused"]
    model = gpt2()
    monkeypatch.setattr(sys.modules[type(model).__module__], "fused", fused, raising=False)
    round_trip(model)
    monkeypatch.setattr(type(model.transformer.h[0].mlp), "forward", fused)
    with pytest.raises(modelarchive.CaptureError, match=r"GPT2MLP\.forward has been replaced"):
        save([model])


@pytest.mark.slow
@pytest.mark.parametrize(
    "alter",
    [
        lambda model: None,
        lambda model: model.merge_adapter(),
        lambda model: model.base_model.disable_adapter_layers(),
        lambda model: model.base_model.model.transformer.h[0].attn.c_attn.scale_layer(3),
        second_adapter,
    ],
)
@pytest.mark.parametrize("options", [{}, {"task_type": "CAUSAL_LM", "modules_to_save": ["ln_f"]}])
def test_a_lora_model_comes_back(alter, options):
    model = lora(**options)
    alter(model)
    assert b"peft.tuners.lora.layer" not in round_trip(model).data


@pytest.mark.slow
@pytest.mark.parametrize("make", [gpt2, lora, lambda: torch.nn.Sequential(gpt2())])
def test_an_export_has_the_models_own_state_dict(tmp_path, make):
    model = make()
    modelarchive.save(model, tmp_path / "m.marz")
    assert (
        CliRunner().invoke(app, ["export", f"{tmp_path}/m.marz", f"{tmp_path}/out"]).exit_code == 0
    )
    exported = load_file(tmp_path / "out/model.safetensors")
    torch.testing.assert_close(exported, dict(model.state_dict()), rtol=0, atol=0)
