"""AutoGluon's multimodal predictor on the working directory's train.csv, val.csv and test.csv. It needs no gbray."""

from pathlib import Path

import pandas as pd
from autogluon.multimodal import MultiModalPredictor

if __name__ == "__main__":
    train, val, test = (pd.read_csv(f"{side}.csv") for side in ("train", "val", "test"))
    predictor = MultiModalPredictor(label="label", eval_metric="roc_auc", presets="medium_quality", path="model")
    predictor.fit(train, tuning_data=val)
    Path("auc").write_text(str(predictor.evaluate(test, metrics=["roc_auc"])["roc_auc"]))
