"""Run specs: the settings that all experiments share, one module for each experiment's own, and the parser."""
