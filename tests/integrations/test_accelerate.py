"""Models, optimizers and inputs as Accelerate and transformers hand them over."""

import io
import shutil

import pytest
import torch
from torch import nn

import modelarchive
from support.capture import X, save

pytestmark = pytest.mark.slow


def net():
    return nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 2))


@pytest.fixture
def accelerator():
    import accelerate

    yield accelerate.Accelerator(mixed_precision="bf16", cpu=True)
    accelerate.state.AcceleratorState._reset_state(reset_partial_state=True)


def test_mixed_precision_is_kept_and_needs_no_accelerate(accelerator):
    model = net()
    in_full = model(X)
    saved = save(accelerator.prepare(model), examples=[X])
    assert not torch.equal(saved.outputs, in_full)
    assert (saved.report.verified, saved.report.warnings) == (True, [])
    assert saved.report.libraries == {"accelerate": "archived"}
    saved.assert_comes_back()
    save(saved.load(libraries="archived")).assert_comes_back()

    assert "keep_fp32_wrapper=False" in saved.report.notes[-1]
    plain = save(accelerator.unwrap_model(model, keep_fp32_wrapper=False))
    assert plain.report.libraries == {}
    assert torch.equal(plain.load()(X), in_full)
    # It is not mistaken for a model that this job has prepared.
    assert torch.equal(accelerator.prepare(plain.load())(X), saved.outputs)


def test_training_goes_on_without_the_wrappers(accelerator):
    def step(model, optimizer, scheduler):
        optimizer.zero_grad()
        model(X).sum().backward()
        optimizer.step()
        scheduler.step()
        return model(X)

    model = net()
    optimizer = torch.optim.Adam(model.parameters(), 0.1)
    scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 1)
    job = accelerator.prepare(model, optimizer, scheduler)
    step(*job)
    saved = save(job)
    assert saved.report.warnings == []
    loaded = saved.load()
    assert (type(loaded[1]), type(loaded[2])) == (type(optimizer), type(scheduler))
    for _ in range(2):
        assert torch.equal(step(*loaded), step(*job))


def test_weights_that_a_device_map_put_on_disk_are_stored(tmp_path):
    import accelerate

    model = accelerate.dispatch_model(net(), {"0": "cpu", "1": "disk"}, offload_dir=tmp_path / "w")
    saved = save(model)
    assert saved.report.warnings == []
    assert "remove_hook_from_module(model, recurse=True)" in saved.report.notes[-1]
    accelerate.hooks.remove_hook_from_module(model, recurse=True)
    shutil.rmtree(tmp_path / "w")
    saved.assert_comes_back()
    assert torch.equal(saved.load(libraries="archived")(X), saved.outputs)
    plain = save(model)
    assert plain.report.libraries == {}
    assert torch.equal(plain.load()(X), saved.outputs)


def test_tied_weights_are_not_found_by_an_address_of_the_saving_process(tmp_path):
    import accelerate

    model = nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 4), nn.Linear(4, 4))
    model[2].weight = model[0].weight
    accelerate.dispatch_model(model, {"0": "cpu", "1": "disk", "2": "cpu"}, offload_dir=tmp_path)
    saved = save(model, carry=False)
    loaded = saved.load()
    assert model[1]._hf_hook.tied_params_map
    assert loaded[1]._hf_hook.tied_params_map is None
    assert loaded[2].weight is loaded[0].weight
    assert torch.equal(loaded(X), saved.outputs)


def test_the_state_dict_of_an_offloaded_model_gets_the_remedy(tmp_path):
    import accelerate

    weights = (model := net()).state_dict()
    accelerate.dispatch_model(model, {"0": "cpu", "1": "disk"}, offload_dir=tmp_path)
    with pytest.warns(modelarchive.ArchiveWarning, match="get_state_dict_offloaded_model"):
        save({"model": model.state_dict()})
    whole = save(accelerate.utils.modeling.get_state_dict_offloaded_model(model))
    assert whole.report.warnings == []
    torch.testing.assert_close(dict(whole.load()), dict(weights), rtol=0, atol=0)


def test_a_model_that_is_wrapped_for_several_processes_gets_the_remedy():
    torch.distributed.init_process_group(
        "gloo", store=torch.distributed.HashStore(), rank=0, world_size=1
    )
    try:
        model = nn.parallel.DistributedDataParallel(net())
        [warning] = save(model).report.warnings
        inner = save(model.module)
    finally:
        torch.distributed.destroy_process_group()
    assert "save its `.module`" in warning
    assert inner.report.warnings == []
    inner.assert_comes_back()


def test_a_tokenizers_batch_is_taken_as_keywords(accelerator):
    import transformers

    config = transformers.GPT2Config(vocab_size=8, n_embd=8, n_layer=1, n_head=1, use_cache=False)
    model = accelerator.prepare(transformers.GPT2LMHeadModel(config).eval())
    ids = torch.tensor([[1, 2, 3]])
    batch = transformers.BatchEncoding({"input_ids": ids, "attention_mask": ids.clamp(max=1)})
    file = io.BytesIO()
    modelarchive.save(model, file, examples=[batch], check=False)
    loaded = modelarchive.load(io.BytesIO(file.getvalue()), trust=True, check=True)
    assert torch.equal(loaded(**batch).logits, model(**batch).logits)
