"""The code of docs/recipes.md, with a local MLflow store and a local key."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

PAGE = (Path(__file__).parents[2] / "docs" / "recipes.md").read_text("utf-8")
#: What the page says in words.
CLAIMS = """
import pytest, shutil
from modelarchive import CorruptArchiveError

tuned = modelarchive.load("release/tuned.marz")(x)
assert torch.equal(modelarchive.load("downloaded/model/tuned.marz")(x), tuned)
verifier.verify("downloaded/model", "release.sig")

alone = mlflow.artifacts.download_artifacts(
    run_id=run.info.run_id, artifact_path="model/tuned.marz", dst_path="alone"
)
with pytest.raises(CorruptArchiveError, match="start.marz"):
    modelarchive.load(alone)
modelarchive.migrate("release/tuned.marz", "final.marz")

signer.sign("release/tuned.marz", "tuned.sig")
model[0].reset_parameters()
modelarchive.save(model, "other.marz")
shutil.copyfile("other.marz", "release/start.marz")
with pytest.raises(ValueError, match="Hash mismatch for .*start.marz"):
    verifier.verify("release", "release.sig")
verifier = model_signing.verifying.Config().use_elliptic_key_verifier(public_key="key.pub")
verifier.verify("release/tuned.marz", "tuned.sig")
with pytest.raises(CorruptArchiveError, match="start.marz"):
    modelarchive.load("release/tuned.marz")

shutil.rmtree("release")
assert torch.equal(modelarchive.load("final.marz")(x), tuned)
"""


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGE, re.M | re.S)


@pytest.mark.slow
def test_the_recipes_work(tmp_path):
    site = tmp_path / "site"
    options = ["--quiet", "--no-compile", "--only-binary=:all:", "--target", site]
    pins = ["mlflow-skinny==3.19.0", "model-signing==1.1.1", "pyopenssl"]
    subprocess.run([sys.executable, "-m", "pip", "install", *options, *pins], check=True)
    for command in "".join(blocks("console")).splitlines():
        subprocess.run(command.split(), cwd=tmp_path, check=True)
    (tmp_path / "page.py").write_text("\n".join([*blocks("python"), CLAIMS]), "utf-8")
    environment = {
        **{name: value for name, value in os.environ.items() if not name.startswith("MLFLOW_")},
        "PYTHONPATH": str(site),
        "MLFLOW_DISABLE_TELEMETRY": "true",
        "MLFLOW_TRACKING_URI": (tmp_path / "mlruns").as_uri(),
        # A database would need the whole of MLflow.
        "MLFLOW_ALLOW_FILE_STORE": "true",
    }
    command = [sys.executable, "page.py"]
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
