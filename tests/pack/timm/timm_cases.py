"""Models that are not as timm built them, or that today's timm cannot hold."""

from functools import partial
from importlib import import_module
from pathlib import Path

import timm_zoo as zoo
import torch
from timm_check import CLOSE, migrated, verdict
from torch import nn

import modelarchive

SOURCE = Path(__file__).with_name("timm_user.py")
#: A `.pth` quotes its classes, as every file did before torch 1.6. A `.marz` carries timm.
WRITERS = {
    ".pt": torch.save,
    ".pth": partial(torch.save, _use_new_zipfile_serialization=False),
    ".marz": modelarchive.save,
}


def own(name, *args):
    return getattr(import_module(SOURCE.stem), name)(*args)


def with_child(model, name, child):
    model.add_module(name, child)
    return model


def children_of(model):
    return nn.Sequential(*list(model.children())[:-2])


def with_drop_block():
    return zoo.home("resnet").BasicBlock(3, 3, drop_block=nn.Dropout2d())


def averaging():
    return zoo.vit(import_module(SOURCE.stem).Averaging)


def distilled():
    return zoo.vit(zoo.home("deit").VisionTransformerDistilled, drop_rate=0.1)


def oblong():
    return zoo.vit(img_size=(32, 128), dynamic_img_size=True)


def with_optimizer():
    model = zoo.small_efficientnet()
    model.optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    return model


#: By release and file, what makes the model, what becomes of it, and words that say why.
CASES = {
    "0.1.30": {"too-old.pt": (zoo.resnet, "refused", "older than timm 0.2")},
    "0.4.12": {
        "classifier.pt": (lambda: own("Classifier"), "converted", ""),
        "classifier.marz": (lambda: own("Classifier"), "converted", ""),
        "quoted.pth": (zoo.small_efficientnet, "converted", ""),
        "same-features.pt": (lambda: own("Features", zoo.regnet()), "converted", ""),
        "shared-norm.pt": (lambda: own("TwoWays", zoo.small_efficientnet()), "converted", ""),
        "children.pt": (lambda: children_of(zoo.small_efficientnet()), "converted", ""),
        "optimizer.pt": (with_optimizer, "converted", ""),
        "another-head.pt": (lambda: with_child(zoo.swin(), "head", nn.Tanh()), "converted", ""),
        "features.pt": (lambda: own("Features", zoo.vit()), "warned", "uses forward_features"),
        "features.marz": (lambda: own("Features", zoo.vit()), "kept", ""),
        "subclass.pt": (averaging, "warned", "inherits from"),
        "dropout.pt": (lambda: zoo.swin(drop_rate=0.1), "warned", "no dropout follows"),
        "drop-block.pt": (with_drop_block, "warned", "DropBlock"),
        "unclaimed.pt": (lambda: zoo.home("dla").DlaBasic(3, 3), "warned", "fetch="),
        "unclaimed.marz": (lambda: zoo.home("dla").DlaBasic(3, 3), "kept", ""),
        "gone.pt": (lambda: zoo.layers("drop").DropBlock2d(), "refused", 'fetch=["timm"]'),
        "positions.pt": (lambda: zoo.swin(ape=True), "refused", "absolute position"),
        "stages.pt": (lambda: children_of(zoo.swin()), "refused", "only with its whole"),
        "child.pt": (lambda: with_child(zoo.regnet(), "last", nn.Tanh()), "refused", "children"),
        "axes.pt": (lambda: zoo.layers("norm").LayerNorm2d(3), "refused", "several axes"),
        "parts.pt": (lambda: own("Tokens", zoo.swin()), "raises", ""),
    },
    "0.5.4": {"convnext.pt": (zoo.convnext, "refused", "another class has taken its name")},
    "0.9.2": {
        "norm.pt": (lambda: zoo.layers("mlp").Mlp(64, norm_layer=nn.LayerNorm), "warned", "0.9.5"),
    },
    "1.0.15": {
        "distilled.pt": (distilled, "warned", "1.0.31"),
        "no-positions.pt": (lambda: zoo.vit(pos_embed="none"), "warned", "1.0.26"),
        "no-positions.marz": (lambda: zoo.vit(pos_embed="none"), "kept", ""),
        "oblong.pt": (oblong, "warned", "1.0.29"),
    },
}


def save(folder, models):
    zoo.save(folder, models)
    for name, (make, outcome, _) in CASES.get(folder.name, {}).items():
        model = zoo.disturb(make()).double().eval()
        WRITERS[Path(name).suffix](model, folder / name)
        if outcome in ("converted", "kept"):
            torch.save(model(zoo.images()).detach(), folder / f"{name}.outputs")


def outcome_of(file):
    try:
        source = SOURCE if file.suffix == ".pt" else None
        model, said = migrated(file, file.parent, source=source)
    except modelarchive.MigrationError as error:
        return "refused", str(error)
    if said:
        return "warned", said
    try:
        outputs = model(zoo.images())
    except ValueError:
        return "raises", ""
    torch.testing.assert_close(outputs, torch.load(f"{file}.outputs"), **CLOSE)
    if optimizer := getattr(model, "optimizer", None):
        assert [*map(id, optimizer.param_groups[0]["params"])] == [*map(id, model.parameters())]
    is_installed = any(type(each).__module__.startswith("timm.") for each in model.modules())
    return "converted" if is_installed else "kept", ""


def check(file, wanted, words):
    outcome, said = outcome_of(file)
    assert outcome == wanted, f"{outcome}: {said}"
    assert words in said, said


def verdicts(folder):
    cases = CASES.get(folder.name, {})
    saved = [name for name in cases if (folder / name).exists()]
    return {name: verdict(check, folder / name, *cases[name][1:]) for name in saved}
