"""The six steps of the glaucoma examination, one file a step."""
