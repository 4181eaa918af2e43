"""A library that only code off the forward path uses need not be installed."""

import pytest

import modelarchive
from support.capture import install, migrate_from_repo, net, save_from_repo

EASEL = """
    class Canvas: ...
    class Mode: A, B = 1, 2
    options, __version__ = {}, "1.0"
    def use(name): ...
    def deco(function): return function
    def sizes(): return [1, 2]
    def draw(*args): return "drawn"
"""
USES = {
    "a call": ("easel.use('files')", "easel.draw()"),
    "an option": ("easel.options['dpi'] = 3; easel.Mode.A = 0", "easel.draw()"),
    "a base class": ("class Mine(easel.Canvas): ...", "Mine()"),
    "a decorator": ("@easel.deco\ndef f(): ...", "f()"),
    "two decorators": (
        "def name(f): f.__name__; return f\n@name\n@easel.deco\ndef f(): ...",
        "f()",
    ),
    "an annotation": ("def f(x: easel.Canvas | None = None): easel.draw()", "f()"),
}
#: `save` stores what these compute, so only a migrated model lacks it.
COMPUTED = {
    "a default": ("def f(k=easel.Mode.A + 1): return int(k)", "f()"),
    "a constant": ("MODES = {easel.Mode.A: 'a', easel.Mode.B: 'b'}", "str(list(MODES)[1])"),
    "a test": ("if easel.__version__ < '2':\n    K = 1\nelse:\n    K = 2", "K + 1"),
    "a loop": ("SIZES = [each for each in easel.sizes()]", "len(SIZES)"),
    "a helper": ("def font(): return easel.draw()\nFONT = font()", "FONT.upper()"),
}
FLAGGED = "import easel\ndef h(x, fast=False):\n    if fast: easel.draw()\n    return x"


@pytest.fixture(params=[save_from_repo, migrate_from_repo])
def without_easel(request, tmp_path):
    def make(text, **options):
        options = options if request.param is save_from_repo else {}
        with install(tmp_path / "site", "easel", {"easel.py": EASEL}):
            return request.param(tmp_path, {"net.py": text}, **options)

    return make


@pytest.mark.parametrize("case", USES)
def test_the_model_loads_and_the_first_use_raises(without_easel, case):
    top, use = USES[case]
    text = net("return x * 2", f"import easel\n{top}") + f"    def show(self): return {use}\n"
    saved = without_easel(text)
    assert "easel" not in saved.contents.requirements
    with pytest.raises(ModuleNotFoundError, match=r"'easel'\. The model loads without it"):
        saved.assert_comes_back().show()


@pytest.mark.filterwarnings("ignore:.*was skipped")
@pytest.mark.parametrize("case", COMPUTED)
def test_what_was_computed_from_it_raises_when_used(tmp_path, case):
    top, use = COMPUTED[case]
    text = net("return x * 2", f"import easel\n{top}") + f"    def show(self): return {use}\n"
    with install(tmp_path / "site", "easel", {"easel.py": EASEL}):
        saved = migrate_from_repo(tmp_path, {"net.py": text})
    with pytest.raises(ModuleNotFoundError, match=r"'easel'\. The model loads without it"):
        saved.assert_comes_back().show()


def test_a_flag_that_is_off_by_default_requires_nothing(without_easel):
    text = net("if visualize: easel.draw(x)\n        return x", "import easel")
    model = without_easel(text.replace("self, x", "self, x, visualize=False")).assert_comes_back()
    with pytest.raises(ModuleNotFoundError, match="easel"):
        model(1, visualize=True)


@pytest.mark.parametrize(
    "text",
    [
        net("return h(x, fast=True)", FLAGGED),
        net("return h(x, True)", FLAGGED),
        net("return x * K", "import easel\nK = len(easel.sizes())"),
        net("return x * len(T)", "import easel\nT = []\nfor n in easel.sizes(): T.append(n)"),
        net("if flag: easel.draw()\n        return x", "import easel").replace(
            ", x", ", x, flag=1"
        ),
    ],
)
def test_the_forward_path_still_requires_its_libraries(without_easel, text):
    saved = without_easel(text, carry=False)
    assert "easel" in saved.contents.requirements
    with pytest.raises(modelarchive.MigrationError, match="easel"):
        saved.load()


def test_a_table_is_never_left_half_filled_in_silence(tmp_path):
    top = "import easel\nTABLE = [0]\nfor n in easel.sizes(): TABLE.append(n)"
    text = net("return x", top) + "    def size(self): return len(TABLE)\n"
    with install(tmp_path / "site", "easel", {"easel.py": EASEL}):
        saved = migrate_from_repo(tmp_path, {"net.py": text})
    with pytest.warns(modelarchive.ArchiveWarning, match=r"'easel'. net.py:5 needs it, and was"):
        saved.load()


def test_a_handler_cannot_hide_that_it_is_missing(without_easel):
    show = "    def show(self):\n        try: easel.draw()\n        except Exception: ...\n"
    model = without_easel(net("return x", "import easel") + show).load()
    with pytest.warns(modelarchive.ArchiveWarning, match="'easel'.* may catch that error"):
        model.show()


def test_code_that_tries_the_import_finds_it_absent(tmp_path):
    top = "try:\n    import easel\n    K = 3\nexcept ImportError:\n    K = 2"
    text = net("return x * K", top) + "    def show(self):\n        import easel\n"
    migrate_from_repo(tmp_path, {"net.py": text}).assert_comes_back()
