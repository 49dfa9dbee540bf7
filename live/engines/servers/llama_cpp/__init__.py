"""llama.cpp, through `llama-server`."""
