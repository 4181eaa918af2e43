"""Loads what `torchvision_zoo.py` saved beside the installed torchvision, and lists what is wrong.

    python torchvision_proof.py [--pinned] FOLDER ...

A folder is named for its release, as `0.8.2`. A claimed file must give its old outputs with no
warning, and any other must warn. A transform alone hardly shows its torch, so it is loaded twice:
with its release as `saved_with`, and without, when it may warn. `--pinned` always gives the
release, for files that were written beside a later torch than their own.
"""

import json
import re
import sys
import warnings
from functools import cache
from pathlib import Path

import numpy
import torch
import torchvision_zoo as zoo
from record_quotes import digests

import modelarchive
from modelarchive.releases import release_numbers

HERE = Path(__file__).parent
CROPS = ["pipeline", "centercrop", "fivecrop", "tencrop", "functions", "random-crop"]
RESIZES = ["resize", "resize-nearest", "resize-bicubic", "scale", "own-layer"]
#: The releases whose file may give other outputs: the first one, and the one after the last.
DOUBTED = {
    **dict.fromkeys(CROPS, ("0", "0.9")),
    **dict.fromkeys(RESIZES, ("0.8", "0.9")),
    "grayscale": ("0", "0.6"),
    "random-flips": ("0", "0.7"),
    "resize-smooth": ("0", "0.13"),
    "unclaimed-augmented": ("0.8", "0.9"),
    **dict.fromkeys(["edited-densenet", "own-dense-tap"], ("0", "0.4")),
    **dict.fromkeys(["edited-inception", "own-walk"], ("0", "0.7")),
}
#: What the warning must say where a hook gives it.
REASONS = {
    "edited-densenet": "squash in turn",
    "edited-inception": "its own avgpool",
    "own-dense-tap": "reaches denselayer1",
    "own-walk": "own code uses children",
}


def is_doubted(name, release):
    first, end = map(release_numbers, DOUBTED.get(name, ("0", "0")))
    return first <= release_numbers(release) < end


def members(layer):
    return {name for name in [*vars(layer), *layer._modules] if name not in vars(torch.nn.Module())}


@cache
def built_today(name):
    make, _ = zoo.models()[name]
    try:
        with torch.device("meta"):
            return make()
    except (NotImplementedError, RuntimeError):
        return make()  # It computes with tensors as it is built.


def todays_members(name):
    """By class, what each instance has that today's constructor makes."""
    found = {}
    for layer in built_today(name).modules():
        if type(layer).__module__.startswith("torchvision."):
            named = {each for each in members(layer) if not each.isdigit()}
            found[type(layer)] = found.get(type(layer), named) & named
    return found


def faults_in_form(name, model):
    wanted, today = todays_members(name), built_today(name)
    for layer in model.modules():
        if lacking := wanted.get(type(layer), set()) - members(layer):
            yield f"{type(layer).__name__} lacks {sorted(lacking)}"
    if list(model._modules) != list(today._modules):
        yield f"its children are {list(model._modules)}"
    if odd := model.state_dict().keys() ^ today.state_dict().keys():
        yield f"its state dict differs from today's in {min(odd)}"


def faults_in_training(model, kind):
    model.load_state_dict(model.state_dict())
    output = model.train()(zoo.input_for(kind))
    parts = output.values() if isinstance(output, dict) else output
    sum(part.square().mean() for part in parts).backward()
    if idle := [key for key, weight in model.named_parameters() if weight.grad is None]:
        yield f"{idle[0]} gets no gradient"


def difference(key, new, old):
    """Floats may differ by the rounding of another torch, and pixels not at all."""
    if (new.shape, new.dtype) != (old.shape, old.dtype):
        return f"{key} is {new.dtype} {new.shape}, and was {old.dtype} {old.shape}"
    error = abs(new.astype("f8") - old).max() / abs(old).max()
    return "" if error <= 2e-5 else f"{key} is off by {error:.2g} of its largest value"


def faults(file, is_pinned):
    name, release = file.stem, file.parent.name
    with numpy.load(file.with_suffix(".npz")) as saved:
        wanted = dict(saved)
    kinds = dict.fromkeys(key.partition("-")[0] for key in wanted)
    kinds = [int(kind) if kind.isdigit() else kind for kind in kinds]
    options = {
        "source": HERE if name.startswith("own") else None,
        "saved_with": f"torchvision=={release}" if is_pinned else None,
    }
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", modelarchive.ArchiveWarning)
        model = modelarchive.load(file, trust=True, **options)
        got = {key: new for kind in kinds for key, new in zoo.outputs_of(model, kind).items()}
    said = [str(each.message) for each in caught if each.category is modelarchive.ArchiveWarning]
    is_model = isinstance(kinds[0], int)
    if not (is_pinned or is_model):
        yield from faults(file, True)
        if said:
            return
    elif is_doubted(name, release) or name.startswith("unclaimed"):
        reason = REASONS.get(name, "torchvision")
        yield from ["no warning"] * (not any(reason in each for each in said))
        if is_doubted(name, release):
            return
    else:
        yield from said
    yield from filter(None, (difference(key, got[key], old) for key, old in wanted.items()))
    layers = model.modules() if isinstance(model, torch.nn.Module) else [model]
    homes = {type(layer).__module__ for layer in layers}
    yield from (f"it runs {home}" for home in homes if ".torchvision." in home)
    repr(model)  # It reads attributes that `forward` does not.
    if is_model and not name.startswith("own"):
        yield from faults_in_form(name, model)
    if is_model:
        yield from faults_in_training(model, kinds[0])


def names_in(file):
    found = re.findall(rb"c(torchvision[\w.]*)\n(\w+)\n", file.read_bytes())
    return {b".".join(each).decode() for each in found}


def untried(folder):
    """The claimed classes that a release has, and that none of its files holds."""
    if not (site := folder / "site.txt").exists():
        return []  # Only some of the files were asked for.
    defined = {name for name, _ in digests(site.read_text())}
    if release_numbers(folder.name) < (0, 5):
        defined.discard("torchvision.ops.misc.FrozenBatchNorm2d")  # It could not be pickled.
    if release_numbers(folder.name) >= (0, 11):
        defined.discard("torchvision.models.mobilenetv3.SqueezeExcitation")  # Its forward raised.
    return sorted(defined.difference(*map(names_in, folder.glob("*.pt"))))


def main(*arguments):
    zoo.tolerate_missing_operators()
    found, gaps = {}, {}
    for folder in (Path(each) for each in arguments if each != "--pinned"):
        gaps[folder.name] = [f"no file holds {name}" for name in untried(folder)]
        for file in sorted(folder.glob("*.pt")):
            try:
                listed = list(dict.fromkeys(faults(file, "--pinned" in arguments)))
            except Exception as error:
                listed = [f"{type(error).__name__}: {error}"]
            found[f"{file.parent.name}/{file.stem}"] = listed
    wrong = {name: listed for name, listed in (found | gaps).items() if listed}
    print(json.dumps({"files": len(found), "wrong": wrong}, indent=1))
    return bool(wrong)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
