"""Record how `pkg_resources` ordered versions: `python record.py`, with setuptools before 66."""

import json
import os

import pkg_resources

TEXTS = """1.8.0a0+git 1.8.0 1.8 1.10.0+cu113 1.9.0.dev20210101 1.8.0rc1 v2 2.0.post1 unknown 1.0-foo
1.0-foo-1 1.0.0.foo 1.0foo 1.0.x 1.0.dev.x 1.0-pre-x 1.0rc1.x 0.4.1.post2-b 2013b.1 2013b.10 1.8.0a0+
1.8.0a0-abc_def 1.0-final-x 1.0-0-a-x Master 1.0+a+b""".split()

versions = {text: pkg_resources.parse_version(text) for text in TEXTS}
ranks = {text: sum(other < v for other in versions.values()) for text, v in versions.items()}
with open(os.path.join(os.path.dirname(os.path.abspath(__file__)), "ranks.json"), "w") as file:
    file.write(json.dumps(ranks, indent=0) + "\n")
