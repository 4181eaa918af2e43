"""`torch` imported these from `typing`, and archives written then name them as its own."""

from modelarchive import rename

for name in ("Any", "Callable", "Dict", "List", "Optional", "Set", "Tuple", "Type", "Union"):
    rename(f"torch.{name}", f"typing.{name}", saved_with="torch<2.5")
