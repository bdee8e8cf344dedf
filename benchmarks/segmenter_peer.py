"""nnU-Net 2D on the working directory's `raw/Dataset001_Lesions`, for some seconds. It needs no gbray.

Its own steps and its whole schedule of learning rates follow the clock. It gets bfloat16 where gbray would use that,
which its own trainer does on GPUs alone. The pictures in `test` get their masks in `found`.
"""

import os
import subprocess
import sys
import time
from pathlib import Path

os.environ |= {f"nnUNet_{name}": str(Path(name).absolute()) for name in ("raw", "preprocessed", "results")}


def train(seconds):
    import torch
    from nnunetv2.run.run_training import get_trainer_from_args

    # Its twelve processes for augmenting would crowd out the training.
    os.environ["nnUNet_n_proc_DA"] = "0"  # noqa: SIM112 (nnU-Net's spelling)
    trainer = get_trainer_from_args("1", "2d", "all", device=torch.device("cpu"))
    trainer.on_train_start()
    trainer.network.train().to(memory_format=torch.channels_last)
    started, steps = time.time(), 0
    while (progress := (time.time() - started) / seconds) < 1:
        trainer.lr_scheduler.step(progress * trainer.num_epochs)
        batch = next(trainer.dataloader_train)
        with torch.autocast("cpu", enabled=torch.cpu._is_avx512_bf16_supported()):
            loss = trainer.train_step(batch)["loss"]
        steps += 1
        if steps % 50 == 1:
            print(f"Step {steps}, {progress:.0%} of the schedule: loss {loss:.3f}", flush=True)
    trainer.on_train_end()
    del os.environ["nnUNet_n_proc_DA"]  # noqa: SIM112
    Path("steps").write_text(str(steps))


if __name__ == "__main__":
    tools = Path(sys.executable).parent
    subprocess.run(
        [tools / "nnUNetv2_plan_and_preprocess", "-d", "1", "-c", "2d", "-np", "2", "-npfp", "2"], check=True
    )
    train(float(sys.argv[1]))
    Path("trained").write_text(str(time.time()))
    predict = ["-i", "test", "-o", "found", "-d", "1", "-c", "2d", "-f", "all", "-device", "cpu"]
    subprocess.run([tools / "nnUNetv2_predict", *predict, "-npp", "1", "-nps", "1"], check=True)
