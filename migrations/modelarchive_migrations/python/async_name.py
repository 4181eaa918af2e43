"""`async` and `await` were ordinary names until Python 3.7, as in `x.cuda(async=True)`."""

import io
import re
import tokenize

from modelarchive.hooks import Meta, import_hook

_TRANSFERS = ("copy_", "cuda", "to", "type")


# For any file: no file tells Python 3.6 from 3.7, and the names are an error in later source.
@import_hook(per="module")
def rename_async(meta: Meta) -> None:
    """Rename `async=` to `non_blocking=` in transfers, and add `_` to other uses of the name."""
    text = meta.module_src
    if not re.search(r"\b(async|await)\b", text) or meta.parse():
        return
    lines = io.StringIO(text, newline="").readlines()
    try:
        tokens = list(tokenize.generate_tokens(iter(lines).__next__))
    except (SyntaxError, tokenize.TokenError):
        return
    has_coroutines = re.search(r"\basync\s+def\b", text)
    callees: list[str] = []
    edits = []
    for before, token, after in zip([tokens[-1], *tokens], tokens, tokens[1:], strict=False):
        if token.string in ("(", "[", "{"):
            callees.append(before.string)
        elif token.string in (")", "]", "}"):
            del callees[-1:]
        elif token.string == "async" and after.string not in ("def", "for", "with"):
            is_transfer = after.string == "=" and callees and callees[-1] in _TRANSFERS
            edits.append((token, "non_blocking" if is_transfer else "async_"))
        elif token.string == "await" and not has_coroutines:
            edits.append((token, "await_"))
    for token, name in reversed(edits):
        (row, start), (_, end) = token.start, token.end
        lines[row - 1] = lines[row - 1][:start] + name + lines[row - 1][end:]
    meta.module_src = "".join(lines)
