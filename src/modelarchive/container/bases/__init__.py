"""Archives that store their tensors against another. `spec/bases.md` defines them."""
