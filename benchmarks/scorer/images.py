"""Writes a small study of drawn images, whose ratings from 1 to 7 follow a disc's redness and the person.

python -m benchmarks.scorer.images FOLDER && jurybox run FOLDER/study.yaml --out FOLDER/run
"""

import sys
from pathlib import Path

from tests.studies import image_study

if __name__ == "__main__":
    print(image_study(Path(sys.argv[1]), "HuggingFaceTB/SmolVLM-256M-Instruct", side=256, max_steps=16))
