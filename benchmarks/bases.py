"""What a real fine-tune costs against its base, in size and in time."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import torch
from harness import Row, interleaved, loads_in_new_processes, ratio, timed_save
from weights import weights_of

import modelarchive

#: The fine-tune, its base, and the goal for its size as a share of raw.
PAIRS = {
    "SmolLM2 Instruct": ("HuggingFaceTB/SmolLM2-135M-Instruct", "HuggingFaceTB/SmolLM2-135M", 0.47),
    "DistilBERT on SST-2": (
        "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
        "distilbert/distilbert-base-uncased",
        0.56,
    ),
    "BERT for NER": ("dslim/bert-base-NER", "google-bert/bert-base-cased", 0.64),
}


def rows(folder: Path, rounds: int) -> Iterator[Row]:
    by_case = [list(_rows_of(case, folder, rounds)) for case in PAIRS]
    return (row for alike in zip(*by_case, strict=True) for row in alike)


def _rows_of(case: str, folder: Path, rounds: int) -> Iterator[Row]:
    tuned, pretrained, goal = PAIRS[case]
    base, alone, against = folder / "base", folder / "alone", folder / "against"
    save_against = partial(modelarchive.save, base=base)
    against.unlink(missing_ok=True)
    modelarchive.save(weights := weights_of(pretrained), base)
    save_against(weights, against)
    frozen = against.stat().st_size / sum(tensor.nbytes for tensor in weights.values())

    weights = weights_of(tuned)
    saves = {
        "against": partial(timed_save, save_against, weights, against),
        "alone": partial(timed_save, modelarchive.save, weights, alone),
    }
    save_seconds = interleaved(saves, rounds)
    torch.testing.assert_close(modelarchive.load(against), weights, rtol=0, atol=0)
    _, repeated, _ = loads_in_new_processes(
        {against: "modelarchive", alone: "modelarchive"}, rounds
    )
    raw = sum(tensor.nbytes for tensor in weights.values())
    share, share_alone = (100 * path.stat().st_size / raw for path in (against, alone))
    yield Row("size with a base, of raw", case, share, 100 * goal, f"{share_alone:.1f}% alone", "%")
    yield Row("size of frozen weights, of raw", case, 100 * frozen, 0.1, "", "%")
    yield ratio("save with a base, against without", case, *save_seconds.values(), 3)
    yield ratio("load with a base, against without", case, *repeated.values(), 3)
