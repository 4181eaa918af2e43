"""Objects of `transformers` are stored by their own files, because their pickles do not last.

Archives name the `rebuild_*`, `finish_*` and `load_*` functions, `alterations.apply` and
`tokenizer.set_attributes`, so those stay for good.
"""
