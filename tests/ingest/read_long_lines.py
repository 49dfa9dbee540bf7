"""Reads each sample file with long runs of characters in it. Exits with a traceback if one read takes too long."""

import faulthandler
import random
import re
import signal

from ingest_samples import SAMPLES, read_or_refused

LENGTH = 200_000
SECONDS = 20  # of CPU time, for one read. The slowest takes about a second, and a quadratic one takes minutes

faulthandler.register(signal.SIGPROF, chain=True)  # it ends the process even while a regex holds the GIL
for name, content in SAMPLES.items():
    generator = random.Random(name)
    for unit in (b" ", b"1", b"a", b"1,", b"a=", b"[", None):  # None repeats the file's own text
        position = generator.choice([match.start() for match in re.finditer(rb"\b", content)])
        unit = unit or content[max(0, position - 20) : position].replace(b"\n", b" ") or b"x"
        print(f"{name}: {unit!r} repeated at byte {position}", flush=True)
        signal.setitimer(signal.ITIMER_PROF, SECONDS)
        read_or_refused(content[:position] + unit * (LENGTH // len(unit)) + content[position:])
