"""What every tool needs first: the kind of image, its quality, its landmarks, and the networks' runtime."""
