"""What the pack covers. Other classes are not renamed, so their code has to be fetched."""

from importlib.resources import files

from modelarchive.hooks import checked, rename, unchecked
from modelarchive_migrations.timm._names import BEFORE, CLAIMED, MOVED

_QUOTED = files(__package__).joinpath("quoted.sha256").read_text().split()[::2]

unchecked("timm", saved_with=BEFORE)
checked(*CLAIMED, saved_with=BEFORE, quoted=_QUOTED)

for _old, _new in MOVED.items():
    rename(_old, _new, saved_with=BEFORE)
