"""Run specs: the settings that all experiments share, those of each experiment and of a tune, and the parser."""
