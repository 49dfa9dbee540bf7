"""The passes that test a prefix cache: the same prompts are sent in the same order three times."""

# Maps each pass's condition `pass` to its requests' label `visit`.
PASSES = {"cold": "cold", "revisit1": "revisit", "revisit2": "revisit"}
