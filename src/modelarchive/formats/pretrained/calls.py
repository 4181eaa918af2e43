"""The functions of the built-in pack that make Hugging Face's objects. Archives name them."""

from modelarchive.graph.nodes import Name


def _in_pack(module: str, function: str) -> Name:
    return Name(f"modelarchive_migrations.{module}", function)


# For what was read from a folder.
LOAD_MODEL = _in_pack("transformers.folders", "load_model")
LOAD_TOKENIZER = _in_pack("transformers.tokenizer", "load_tokenizer")
LOAD_PROCESSOR = _in_pack("transformers.processors", "load_processor")
LOAD_ADAPTER = _in_pack("peft", "load_adapter")
LOAD_SENTENCE_MODEL = _in_pack("sentence_transformers", "load_folder")
LOAD_PIPELINE = _in_pack("diffusers", "load_folder")
LOAD_COMPONENT = _in_pack("diffusers", "load_component")

# For what a reducer stored.
CONFIG = _in_pack("transformers.models", "rebuild_config")
MODEL = _in_pack("transformers.models", "rebuild_model")
TOKENIZER = _in_pack("transformers.tokenizer", "rebuild_tokenizer")
PROCESSOR = _in_pack("transformers.processors", "rebuild_processor")
PEFT_MODEL = _in_pack("peft", "rebuild_model")
SENTENCE_MODEL = _in_pack("sentence_transformers", "rebuild_model")
PIPELINE = _in_pack("diffusers", "rebuild_pipeline")
PIPELINE_MODEL = _in_pack("diffusers", "rebuild_model")
SCHEDULER = _in_pack("diffusers", "rebuild_scheduler")
