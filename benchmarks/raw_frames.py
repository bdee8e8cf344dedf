"""Grading gallbladder vascularity from raw frames, beside the same models with the true masks.

It is `gbray run task=mil params.region=auto`, which trains a segmenter inside each of five folds by video. The finished
run is kept in `build/benchmarks/raw-frames`.
"""

import sys

from benchmarks.common import data_folder, meets, parse_arguments
from benchmarks.studies import run_command

MOST_ACCURACY_LOST = 0.03


def main():
    parse_arguments(__doc__)
    run = run_command("raw-frames", "task=mil", f"data={data_folder('gallbladder-vascularity')}", "params.region=auto")
    region = run["region"]
    print(f"In {run['seconds']:.0f} s: the gallbladder's Dice {region['dice']}, none found in {region['not_found']}")
    print(f"Accuracy from raw frames {run['test']['accuracy']}, with true masks {region['with_drawn']['accuracy']}")
    sys.exit(not meets("The difference", region["difference"]["difference"], -MOST_ACCURACY_LOST))


if __name__ == "__main__":
    main()
