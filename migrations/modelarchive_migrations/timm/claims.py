"""What the pack covers. Other classes are not renamed, so their code has to be fetched."""

from modelarchive.hooks import checked, rename, unchecked
from modelarchive_migrations.timm._names import BEFORE, CLAIMED, MOVED

unchecked("timm", saved_with=BEFORE)
checked(*CLAIMED, saved_with=BEFORE)

for _old, _new in MOVED.items():
    rename(_old, _new, saved_with=BEFORE)
