"""The passes of a prefix-cache experiment: the same prompts, in the same order, three times."""

PASSES = {"cold": "cold", "revisit1": "revisit", "revisit2": "revisit"}  # the condition `pass`, and the label `visit`
