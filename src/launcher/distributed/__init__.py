"""Which rank does what, and how ranks exchange tensors."""
