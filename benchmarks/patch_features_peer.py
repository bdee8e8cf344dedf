"""pyradiomics' side of `benchmarks.patch_features`, run by the Python of its own environment.

Reads patches from the .npy file named on the command line, and prints its values under gbray's names, and its time.
"""

import json
import logging
import sys
import time

import numpy as np
import radiomics
import SimpleITK

# `no_weighting` adds up the 13 directions' matrices before it takes features, as gbray does.
SETTINGS = {"binCount": 32, "weightingNorm": "no_weighting"}

RUNS = {
    "short_run_emphasis": "ShortRunEmphasis",
    "long_run_emphasis": "LongRunEmphasis",
    "low_level_emphasis": "LowGrayLevelRunEmphasis",
    "high_level_emphasis": "HighGrayLevelRunEmphasis",
    "short_run_low_level_emphasis": "ShortRunLowGrayLevelEmphasis",
    "short_run_high_level_emphasis": "ShortRunHighGrayLevelEmphasis",
    "long_run_low_level_emphasis": "LongRunLowGrayLevelEmphasis",
    "long_run_high_level_emphasis": "LongRunHighGrayLevelEmphasis",
    "level_nonuniformity": "GrayLevelNonUniformityNormalized",
    "length_nonuniformity": "RunLengthNonUniformityNormalized",
    "percentage": "RunPercentage",
    "level_variance": "GrayLevelVariance",
    "length_variance": "RunVariance",
}
ZONES = {
    "small_zone_emphasis": "SmallAreaEmphasis",
    "large_zone_emphasis": "LargeAreaEmphasis",
    "low_level_emphasis": "LowGrayLevelZoneEmphasis",
    "high_level_emphasis": "HighGrayLevelZoneEmphasis",
    "small_zone_low_level_emphasis": "SmallAreaLowGrayLevelEmphasis",
    "small_zone_high_level_emphasis": "SmallAreaHighGrayLevelEmphasis",
    "large_zone_low_level_emphasis": "LargeAreaLowGrayLevelEmphasis",
    "large_zone_high_level_emphasis": "LargeAreaHighGrayLevelEmphasis",
    "level_nonuniformity": "GrayLevelNonUniformityNormalized",
    "size_nonuniformity": "SizeZoneNonUniformityNormalized",
    "percentage": "ZonePercentage",
    "level_variance": "GrayLevelVariance",
    "size_variance": "ZoneVariance",
}
PAIRS = {
    "energy": "JointEnergy",
    "contrast": "Contrast",
    "entropy": "JointEntropy",
    "homogeneity": "Id",
    "correlation": "Correlation",
    "sum_average": "SumAverage",
    "variance": "SumSquares",
    "dissimilarity": "DifferenceAverage",
    "autocorrelation": "Autocorrelation",
}
GROUPS = {
    "global": ("firstorder", {name: name.title() for name in ("variance", "skewness", "kurtosis")}),
    "glcm": ("glcm", PAIRS),
    "glrlm": ("glrlm", RUNS),
    "glszm": ("glszm", ZONES),
    "ngtdm": (
        "ngtdm",
        {name: name.title() for name in ("coarseness", "contrast", "busyness", "complexity", "strength")},
    ),
}


def statistics(patch: np.ndarray) -> dict[str, float]:
    """Calls the feature classes directly, which spares pyradiomics its extractor's checks and diagnostics."""
    volume = patch.transpose(2, 0, 1).astype(np.int32)
    image, mask = SimpleITK.GetImageFromArray(volume), SimpleITK.GetImageFromArray(np.ones_like(volume))
    values = {}
    for group, (class_name, names) in GROUPS.items():
        calculator = radiomics.getFeatureClasses()[class_name](image, mask, **SETTINGS)
        for name in names.values():
            calculator.enableFeatureByName(name)
        result = calculator.execute()
        values.update({f"{group}_{ours}": float(result[theirs]) for ours, theirs in names.items()})
    return values


def main() -> None:
    radiomics.logger.setLevel(logging.ERROR)
    SimpleITK.ProcessObject.SetGlobalDefaultNumberOfThreads(1)
    patches = np.load(sys.argv[1])
    statistics(patches[0])
    start = time.process_time()
    rows = [statistics(patch) for patch in patches]
    seconds = time.process_time() - start
    json.dump({"seconds": seconds, "values": {name: [row[name] for row in rows] for name in rows[0]}}, sys.stdout)


if __name__ == "__main__":
    main()
