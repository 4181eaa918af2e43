"""A tokenizer is stored as the files of `save_pretrained`, and the ids that it gave some texts."""

from __future__ import annotations

import copy
import importlib.util
import json
import warnings
from typing import Any

import numpy

from modelarchive import ArchiveWarning, MigrationError, register_reducer
from modelarchive.hooks import without_warnings
from modelarchive_migrations.transformers.files import (
    Files,
    as_json,
    files_under,
    is_published_by,
    opened_if_possible,
    published,
    read_by,
    settings_in,
    written_by,
)
from modelarchive_migrations.transformers.models import stored_as_a_pickle

#: Where tokenizers differ: case, accents, spaces, digits, other scripts, control characters.
TEXTS = (
    "The Quick brown fox doesn't jump, does it?",
    "  two  spaces,\ta tab\r\nand lines\n\n",
    "Caf\u00e9 cafe\u0301 \u00c5ngstr\u00f6m Stra\u00dfe \ufb01n \uff21\u00b2",
    "3.14159 1,000,000 x_1=f(a[0])+b**2; https://example.org/a?b=c",
    "\u4f60\u597d\u4e16\u754c \u041f\u0440\u0438\u0432\u0435\u0442 \ud55c\uae00 \U0001f600",
    "a\u00a0b\u200bc\x07d",
)
#: `save_pretrained` writes these only if the constructor was given them.
_SETTINGS = (
    "padding_side",
    "truncation_side",
    "model_input_names",
    "clean_up_tokenization_spaces",
    "split_special_tokens",
)
_BOOKKEEPING = frozenset({"deprecation_warnings", "init_inputs", "init_kwargs", "verbose"})
_PLAIN = (bool, int, float, str, type(None))
#: A setting in tokenizer_config.json that overrules a field of a step in tokenizer.json.
_OVERRULING = (
    ("do_lower_case", "normalizer", "BertNormalizer", "lowercase"),
    ("strip_accents", "normalizer", "BertNormalizer", "strip_accents"),
    ("tokenize_chinese_chars", "normalizer", "BertNormalizer", "handle_chinese_chars"),
    ("add_prefix_space", "pre_tokenizer", "ByteLevel", "add_prefix_space"),
)
#: With one of these settings or methods, a class writes its own step for the special tokens.
_ADDING_TOKENS = ("add_bos_token", "add_eos_token")
_SETTING_TOKENS = ("set_prefix_tokens", "set_src_lang_special_tokens")

#: The arguments of a call, and the ids that it gave.
Probe = tuple[tuple[str, ...], list[int] | None]


def _ids(tokenizer: Any, texts: tuple[str, ...]) -> list[int] | None:
    """None if it takes no such input: some want boxes, or a language."""
    try:
        return list(tokenizer(*texts, verbose=False)["input_ids"])
    except Exception:
        return None


def probes_of(tokenizer: Any) -> list[Probe]:
    # A call resets the truncation and padding that the fast backend holds.
    twin = copy.deepcopy(tokenizer) if tokenizer.is_fast else tokenizer
    added = list(twin.get_added_vocab())
    around = [f"a {token} b{token}c" for token in dict.fromkeys(added[:4] + added[-4:])]
    calls = [*((text,) for text in [*TEXTS, *around]), TEXTS[:2]]
    return [(texts, _ids(twin, texts)) for texts in calls]


def _differing(tokenizer: Any, probes: list[Probe]) -> list[str]:
    twin = copy.deepcopy(tokenizer) if tokenizer.is_fast else tokenizer
    return [texts[0] for texts, ids in probes if ids is not None and _ids(twin, texts) != ids]


def check(tokenizer: Any, probes: list[Probe]) -> None:
    if texts := _differing(tokenizer, probes):
        warnings.warn(
            f"The {type(tokenizer).__name__} gives other ids than when it was saved, for "
            f"{len(texts)} of {len(probes)} test texts, such as {texts[0]!a}. For the same ids, "
            "load it with the release of transformers that saved it.",
            ArchiveWarning,
            stacklevel=2,
        )


def with_settings(tokenizer: Any, config: bytes) -> bytes:
    """tokenizer_config.json, with what was set after the tokenizer was made."""
    later = {name: getattr(tokenizer, name) for name in _SETTINGS if hasattr(tokenizer, name)}
    return as_json(json.loads(config) | later)


def set_backend(tokenizer: Any, text: str) -> None:
    """Release 5 takes the vocabulary from tokenizer.json, but most steps from the class."""
    tokenizer._tokenizer = type(tokenizer.backend_tokenizer).from_str(text)
    if getattr(tokenizer, "split_special_tokens", False):
        tokenizer._tokenizer.encode_special_tokens = True


def lower_first(tokenizer: Any) -> None:
    steps, backend = importlib.import_module("tokenizers.normalizers"), tokenizer.backend_tokenizer
    others = [] if backend.normalizer is None else [backend.normalizer]
    backend.normalizer = steps.Sequence([steps.Lowercase(), *others])


def follow_files(tokenizer: Any, files: Files, lowers: bool = False) -> None:
    """Give a folder's tokenizer the steps that its files state, as release 4 did."""
    if "tokenizer.json" not in files or not tokenizer.is_fast:
        return
    stated, config = (settings_in(files, f"tokenizer{end}.json") for end in ("", "_config"))
    for setting, step, kind, field in _OVERRULING:
        if config.get(setting) is not None and (stated.get(step) or {}).get("type") == kind:
            stated[step][field] = config[setting]
    steps = {name: stated.get(name) for name in ("normalizer", "pre_tokenizer", "model", "decoder")}
    is_overruled = any(config.get(setting) is not None for setting in _ADDING_TOKENS)
    if not is_overruled and not any(hasattr(tokenizer, method) for method in _SETTING_TOKENS):
        steps["post_processor"] = stated.get("post_processor")
    usual = probes_of(tokenizer)
    set_backend(tokenizer, json.dumps(json.loads(tokenizer.backend_tokenizer.to_str()) | steps))
    if lowers:
        lower_first(tokenizer)
    if texts := _differing(tokenizer, usual):
        warnings.warn(
            f"The {type(tokenizer).__name__} follows its tokenizer.json. This release's "
            f"from_pretrained would give other ids for some texts, such as {texts[0]!a}.",
            ArchiveWarning,
            stacklevel=2,
        )


def rebuild_tokenizer(library: Any, name: str, files: Files) -> Any:
    is_fast = "tokenizer.json" in files
    is_sentencepiece = not is_fast and any(file.endswith(".model") for file in files)
    if is_sentencepiece and importlib.util.find_spec("sentencepiece") is None:
        # Release 5 would ask for tiktoken, which cannot read the file.
        raise MigrationError(
            f"The {name} has its vocabulary in a SentencePiece file, and that library is missing.",
            remedy="Run `pip install sentencepiece protobuf`.",
        )
    # tokenizer.json says all that there is to say of a fast one, even if its class is gone.
    cls = published(library, name, *["PreTrainedTokenizerFast"] * is_fast)
    with without_warnings():
        tokenizer = read_by(lambda folder: cls.from_pretrained(str(folder)), files)
    if is_fast and tokenizer.is_fast:
        set_backend(tokenizer, files["tokenizer.json"].decode())
    return tokenizer


def changed_attributes(live: Any, fresh: Any) -> dict[str, Any]:
    """The attributes that the files do not bring back. Vocabularies are left to the test texts."""
    built = vars(fresh)

    def is_changed(name: str, value: Any) -> bool:
        if name not in built:
            return not name.startswith("_")
        if isinstance(value, numpy.ndarray):
            return not numpy.array_equal(value, built[name])
        return isinstance(value, _PLAIN) and value != built[name]

    return {
        name: value
        for name, value in vars(live).items()
        if not name.endswith("_file") and name not in _BOOKKEEPING and is_changed(name, value)
    }


@register_reducer("transformers.PreTrainedTokenizerBase")
def reduce_tokenizer(tokenizer: Any) -> tuple[Any, ...] | None:
    library, name = importlib.import_module("transformers"), type(tokenizer).__name__
    if not is_published_by("transformers", type(tokenizer)):
        # Its own source says what it is.
        return None
    try:
        files = written_by(tokenizer.save_pretrained)
        files["tokenizer_config.json"] = with_settings(tokenizer, files["tokenizer_config.json"])
        probes, fresh = probes_of(tokenizer), rebuild_tokenizer(library, name, files)
        attributes = changed_attributes(tokenizer, fresh)
        set_attributes(fresh, attributes)
    except Exception as error:
        stored_as_a_pickle(tokenizer, f"its own files do not bring it back ({error})")
        return None
    if _differing(fresh, probes):
        stored_as_a_pickle(tokenizer, "its own files bring back one that gives other ids")
        return None
    state = {"attributes": attributes, "probes": probes}
    return rebuild_tokenizer, (library, name, files), state, None, None, finish_tokenizer


def finish_tokenizer(tokenizer: Any, state: dict[str, Any]) -> None:
    set_attributes(tokenizer, state["attributes"])
    check(tokenizer, state["probes"])


def set_attributes(target: Any, attributes: dict[str, Any]) -> None:
    for name, value in attributes.items():
        setattr(target, name, value)


def load_tokenizer(library: Any, files: Files, cls: Any) -> Any:
    """The tokenizer of a folder. `cls` is None unless the folder has its code."""
    own = files_under("", files)
    tokenizer = opened_if_possible("tokenizer", cls, library.AutoTokenizer, own)
    if tokenizer is not None:
        tokenizer.name_or_path = ""
        if cls is None:
            follow_files(tokenizer, own)
    return tokenizer
