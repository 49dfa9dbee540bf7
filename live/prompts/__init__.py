"""The texts and chat scripts that prompts are made from."""
