import gzip
import io
import pickle
import random
import shlex
import tarfile
import zipfile

import pytest
import torch

import modelarchive
from support.formats import DATA, contents_of, torch_saved

CHECKPOINT = torch_saved({"w": torch.ones(2)})


def zipped(**members):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as zip:
        for name, data in members.items():
            zip.writestr(name, data)
    return file.getvalue()


def tarred(name, data):
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w") as tar:
        info = tarfile.TarInfo(name)
        info.size = len(data)
        tar.addfile(info, io.BytesIO(data))
    return file.getvalue()


LFS = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"a" * 64 + b"\nsize 553433881\n"
FILES = {
    "empty: it has 0 bytes": b"",
    "truncated.* 300 bytes": CHECKPOINT[:300],
    "truncated: it has 2 bytes": b"PK",
    "truncated.* 20 bytes": pickle.dumps(list(range(99)))[:20],
    "nothing but zeros": bytes(5000),
    "Git LFS pointer to a file of 553,433,881 bytes": LFS,
    "Git LFS pointer": b"\xef\xbb\xbf" + LFS.replace(b"\n", b"\r\n"),
    "git-annex": b"/annex/objects/SHA256E-s12--ab.pt\n",
    "HTML page .'Google Drive - Quota exceeded'": b"\n<!DOCTYPE html><html><head><title>Google "
    b"Drive - Quota exceeded</title>",
    "server's error message .'Access Denied'": b'<?xml version="1.0"?>\n<Error><Code>AccessDenied'
    b"</Code><Message>Access Denied</Message></Error>",
    "text that starts 'Not Found'": b"Not Found",
    "text that starts 'class Net": b"class Net(nn.Module):\n    pass\n",
    "text that starts 'import torch": b"import torch\nimport os\n",
    'text that starts \'{"error"': b'{"error": "Entry not found"}',
    "Lua Torch": b"\4\0\0\0\1\0\0\0\3\0\0\0V 1\x0d\0\0\0nn.Sequential",
    "Torch7": b"4\n1\n3\nV 1\n13\nnn.Sequential\n",
    "ONNX": b"\x08\x07\x12\x07pytorch\x1a\x031.9:\x10",
    "HDF5": b"\x89HDF\r\n\x1a\n\0\0",
    "GGUF": b"GGUF\3\0\0\0",
    "TensorFlow Lite": b"\x1c\0\0\0TFL3\0\0",
    "TensorFlow SavedModel": b"\x08\x01\x12\xf0\x9a\x02\x0a\xd1\x05\x12",
    "TensorFlow graph": b"\x0a\x38\x0a\x05input\x12\x0bPlaceholder*\x0b",
    "TensorFlow checkpoint": b"\0\0\x06\x08\x01\x1a" + bytes.fromhex("57fb808b247547db"),
    "Keras": zipped(**{"config.json": b"{}", "model.weights.h5": b"\x89HDF"}),
    "zip that merely holds a checkpoint:\n  - run/best\n": zipped(
        **{"run/best": CHECKPOINT, "README": b"", "__MACOSX/run/._best.pt": b""}
    ),
    "tar that merely holds a checkpoint:\n  - a/model.pt": tarred("a/model.pt", CHECKPOINT),
    "tar that merely holds a checkpoint:\n  - weights": gzip.compress(
        tarred("weights", CHECKPOINT)
    ),
    "zip with no checkpoint in it. It holds:\n  - notes": zipped(notes=b"text"),
    "data.pkl of an unpacked": zipfile.ZipFile(io.BytesIO(CHECKPOINT)).read("archive/data.pkl"),
    "re-encoded as text": pickle.dumps([1], 2).decode(errors="replace").encode(),
    "no format .* starts with f7 01 02": b"\xf7\1\2",
}


@pytest.mark.parametrize("message", FILES)
def test_each_kind_has_its_own_message(message, tmp_path):
    file = tmp_path / "model.pth"
    file.write_bytes(FILES[message])
    with pytest.raises(modelarchive.ArchiveError, match=message) as caught:
        modelarchive.load(file)
    assert str(file) in caught.value.summary
    assert caught.value.remedy


OPTIMIZER = torch_saved({"state": torch.ones(900)})


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("ppo.zip", zipped(**{"policy.optimizer.pth": OPTIMIZER, "policy.pth": CHECKPOINT})),
        ("it's mine.zip", zipped(**{"a b/-$(x)*[1]?.pt": CHECKPOINT})),
        ("agent", zipped(**{"policy.pth": CHECKPOINT})),
        ("run.tar", tarred("./a/model.pt", CHECKPOINT)),
        ("run.tar.gz", gzip.compress(tarred("a/model.pt", CHECKPOINT))),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_command_for_a_bundles_member_works(name, data, run, tmp_path):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(modelarchive.UnsupportedFormatError) as caught:
        modelarchive.load(name)
    _, *words = shlex.split(str(caught.value).splitlines()[-1])
    run(*words)
    for file in words[1:]:
        assert modelarchive.load(file)["w"].tolist() == [1, 1]


@pytest.mark.parametrize(
    "name",
    [
        "releases/checkpoint-1.1.0.pt",
        "releases/model-1.7.1.pt",
        "values/py2-protocol2.pkl",
        "values/py3-joblib.pkl",
        "values/py3-arrays-compressed.npz",
        "values/py2-dictionary.npy",
    ],
)
def test_damage_gives_an_archive_error_or_nothing(name):
    data, draw = (DATA / name).read_bytes(), random.Random(0)
    for length in draw.sample(range(len(data)), 20):
        with pytest.raises(modelarchive.CorruptArchiveError):
            contents_of(data[:length])
    refused = 0
    for _ in range(60):
        damaged = bytearray(data)
        damaged[draw.randrange(len(data))] = draw.randrange(256)
        try:
            contents_of(bytes(damaged))
        except modelarchive.ArchiveError:
            refused += 1
    assert refused
