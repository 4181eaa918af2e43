"""Which class a reducer is for, and how long it and a hook stay registered."""

import io
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import modelarchive
from modelarchive.hooks.registry import load_hook_file
from modelarchive.testing import migrate_source, scoped_hooks
from support.hooks import installed

LIBRARY = {
    "acme/__init__.py": """
        def __getattr__(name):
            if name != "Model":
                raise AttributeError(name)
            from acme.core import Model
            return Model
    """,
    "acme/core.py": "class Model: ...\nclass Large(Model): ...",
    "acme/public.py": "from acme.core import Model",
    "acme/other.py": "class Model: ...",
}


@pytest.fixture
def acme(tmp_path):
    with installed(tmp_path, "1.0", LIBRARY) as load:
        yield load


def reduce_to(text, target):
    modelarchive.register_reducer(target)(lambda value: (str, (text,)))


def round_trip(value):
    modelarchive.save([value], stream := io.BytesIO())
    return modelarchive.load(io.BytesIO(stream.getvalue()), trust=True)[0]


@pytest.mark.parametrize("name", [None, "acme.core.Model", "acme.Model", "acme.public.Model"])
def test_any_name_finds_the_class_and_its_subclasses_but_no_namesake(acme, name):
    core, other = acme("acme.core"), acme("acme.other")
    reduce_to("reduced", name or core.Model)
    assert round_trip(core.Model()) == round_trip(core.Large()) == "reduced"
    assert type(round_trip(other.Model())) is other.Model


def test_namesakes_may_each_have_a_reducer(acme):
    reduce_to("core", "acme.Model")
    reduce_to("other", "acme.other.Model")
    assert round_trip([acme("acme.core").Model(), acme("acme.other").Model()]) == ["core", "other"]


def test_a_name_that_leads_nowhere_takes_no_class(acme):
    reduce_to("reduced", "acme.gone.Model")
    model = acme("acme.core").Model()
    assert type(round_trip(model)) is type(model)


def test_nothing_is_imported_for_a_class_of_another_name(acme):
    reduce_to("reduced", "acme.other.Optimizer")
    round_trip(acme("acme.core").Model())
    assert "acme.other" not in sys.modules


def test_a_scope_forgets_a_reducer_and_brings_back_the_one_that_it_replaced(acme):
    model, other = acme("acme.core").Model(), acme("acme.other").Model()
    reduce_to("outer", type(model))
    with scoped_hooks(packs=False):
        reduce_to("inner", type(model))
        reduce_to("inner", type(other))
        assert round_trip([model, other]) == ["inner", "inner"]
    assert round_trip(model) == "outer"
    assert type(round_trip(other)) is type(other)


def test_the_users_reducer_overrides_a_packs_under_another_name(acme, tmp_path):
    pack = {
        "acme_hooks.py": """
            import modelarchive
            modelarchive.register_reducer("acme.core.Model")(lambda value: (str, ("pack",)))
        """
    }
    model = acme("acme.core").Model()
    with installed(tmp_path, "1", pack, "acme-reducers", pack="acme_hooks"), scoped_hooks():
        assert round_trip(model) == "pack"
        reduce_to("user", "acme.Model")
        assert round_trip(model) == "user"


def test_a_hook_file_that_fails_leaves_no_reducer(acme, tmp_path):
    (tmp_path / "faulty_hooks.py").write_text(
        "import modelarchive\n"
        "modelarchive.register_reducer('acme.Model')(lambda value: (str, ()))\n"
        "raise RuntimeError('typo')"
    )
    with pytest.raises(modelarchive.MigrationError, match="typo"):
        load_hook_file(tmp_path / "faulty_hooks.py")
    model = acme("acme.core").Model()
    assert type(round_trip(model)) is type(model)


def test_every_thread_sees_what_was_registered(acme):
    with ThreadPoolExecutor(1) as thread:
        model = thread.submit(acme("acme.core").Model).result()
        reduce_to("reduced", "acme.Model")
        modelarchive.rename("acme.root", "math.sqrt")
        assert thread.submit(round_trip, model).result() == "reduced"
        migrated = thread.submit(migrate_source, "import acme\ny = acme.root(4)\n").result()
    assert migrated.load().y == 2


def another(value):
    return str, ("another",)


@pytest.mark.parametrize("name", ["acme.core.Model", "acme.public.Model"])
def test_a_second_reducer_for_a_class_must_say_that_it_replaces(acme, name):
    model = acme("acme.public").Model()
    reduce_to("first", type(model))
    with pytest.raises(ValueError, match=r"acme\.core\.Model already has a reducer.*replace=True"):
        modelarchive.register_reducer("acme.other.Model", name)(another)
    assert round_trip(model) == "first"
    assert round_trip(acme("acme.other").Model()) != "another"
    modelarchive.register_reducer(name, replace=True)(another)
    assert round_trip(model) == "another"
    modelarchive.register_reducer(type(model), replace=True)(lambda value: (str, ("third",)))
    assert round_trip(model) == "third"


def test_a_cell_that_is_run_again_replaces_its_reducer(acme):
    cell = "@modelarchive.register_reducer('acme.Model')\ndef reduce(value): return str, ({!r},)"
    for text in ("first", "edited"):
        exec(cell.format(text), {"__name__": "__main__", "modelarchive": modelarchive})
        assert round_trip(acme("acme.core").Model()) == text
