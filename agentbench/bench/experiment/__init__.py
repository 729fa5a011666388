"""What a run is asked to do: its config, its plan and its cost."""
