"""A study's methods paragraph. It names no file and no patient."""

from collections import defaultdict
from importlib.metadata import version

from gbray.data.pixels.crop import Crop, Margins
from gbray.report.summary.study import Summary
from gbray.study.config.spec import REGION_ARM
from gbray.study.reporting.record import Record, Search, Size, Training
from gbray.study.reporting.results import Results
from gbray.tasks.readings import counted

_INNER_FOLDS = "inner folds of the training set"


class Methods:
    """Each of its parts is some sentences."""

    def __init__(self, results: Results, summary: Summary) -> None:
        self.results, self.summary, self.record = results, summary, Record.of(results)
        self.study, self.dataset = results.study, results.dataset
        self.noun = "image" if self.dataset.samples[0].features is None else "bag"
        self.held_out = _INNER_FOLDS if summary.ensemble else self.study.trainer.validation

    def paragraph(self) -> str:
        libraries = ", ".join(f"{name} {version(name)}" for name in ("gbray", *self.study.trainer.libraries))
        parts = [self.data(), self.design(), self._choices(), self.model(), self._calibration(), self.threshold()]
        return " ".join([*filter(None, [*parts, self._pooling(), self._statistics()]), f"Software: {libraries}."])

    def data(self) -> str:
        record, samples = self.record, self.dataset.samples
        labels = ", ".join(f"{count:,} {label}" for label, count in record.labels.items())
        sentences = [f"The data was {self._size(record.data)} ({self.noun}s by label: {labels})."]
        if clips := {sample.clip for sample in samples} - {None}:
            frames = sum(bool(sample.clip) for sample in samples)
            sentences.append(f"Of these images, {frames:,} were frames of {counted(len(clips), 'clip')}.")
        if record.conflicting:
            sentences.append(f"A further {record.conflicting:,} were left out, as a copy of each had another label.")
        return " ".join([*sentences, *_crop(self.dataset.crop)])

    def design(self) -> str:
        record, splits = self.record, self.results.inputs.splits
        unit = "by patient" if self.dataset.has_patients else f"by {self.noun}, as it has no patient ids"
        kept = f"It was split {unit}, with near copies kept together,"
        if record.sides:
            *first, last = (f"{self._size(size)} for {side}" for side, size in record.sides.items())
            sentences = [f"{kept} into {', '.join(first)} and {last}."]
        else:
            folds, draws = len({split.fold for split in splits}), len({split.seeds for split in splits})
            shape = f"{folds} folds" if folds > 1 else "training and test sets"
            shape += ", one for each site" if self.study.split.by else ""
            again = f", anew for each of {draws} seeds" if draws > 1 else ""
            sentences = [f"{kept} into {shape}{again}. The final model was then fitted on all of it."]
        if record.never_tested:
            sentences.append(
                f"Of the images, {record.never_tested:,} were never tested, as an earlier model knew their patients."
            )
        if record.never_trained:
            sentences.append(
                f"For lack of a region of interest, {counted(record.never_trained, self.noun)} trained nothing."
            )
        return " ".join(sentences)

    def model(self) -> str:
        ensemble, winner = self.summary.ensemble, self.results.outcome.winner
        recipe = ensemble.in_words() if ensemble else self.study.trainer.recipe(winner.params)
        stages: dict[tuple[str, str], list[Training]] = defaultdict(list)
        for training in self.record.trainings:
            stages[training.recipe, training.stage].append(training)
        has_recipes, has_stages = (len(set(names)) > 1 for names in zip(*stages, strict=True))
        sentences = [f"The final model is {recipe}."]
        for (name, stage), alike in stages.items():
            where = [f"'{name}'"] * has_recipes + [f"the stage {stage}"] * has_stages
            sentences += _kept(alike, f"For {', in '.join(where)}, the" if where else "The")
        return " ".join([*sentences, *self.record.events, *self._region_model()])

    def threshold(self) -> str:
        asked, value = self.record.threshold, self.results.winner.card.calibration.threshold
        if asked is None:
            return self.results.scoring.default_threshold + ("" if value is None else f" It is {value:.3f}.")
        cases = counted(asked.cases, f"held-out {asked.noun}")
        reached = f"The threshold is {value:.3f}, which finds {asked.reached:.0%} of {cases}."
        if asked.is_supported:
            return f"{reached} A sensitivity of {asked.asked:g} was asked for."
        return (
            f"{reached} So few cannot support the sensitivity of {asked.asked:g} that was asked for: "
            f"on new ones, expect at most about {asked.cases / (asked.cases + 1):.0%}."
        )

    def _size(self, size: Size) -> str:
        patients = "" if size.patients is None else f" of {counted(size.patients, 'patient')}"
        return counted(size.images, self.noun) + patients

    def _choices(self) -> str:
        summary, searches = self.summary, self.record.searches
        if ensemble := summary.ensemble:
            limit = f"Within a time limit of {summary.time_limit:g} s, we" if summary.time_limit else "We"
            models, names = sum(one.models for one in ensemble.tried), ", ".join(one.name for one in ensemble.tried)
            where = " on all the data, and the same in each split" if summary.cross_validated else ""
            return (
                f"{limit} trained {counted(models, 'model')} ({names}){where}. Every choice, of the members too, was "
                f"made by {summary.metric} on {_INNER_FOLDS}, and none on the test set."
            )
        sentences = []
        if len(searches) > 1:
            sentences.append(
                f"We compared {len(searches)} arms ({', '.join(summary.arms)}) on the same splits and seeds."
            )
        if any(search.searched for search in searches):
            sentences += [self._search(search, is_named=len(searches) > 1) for search in searches]
        if sentences:
            sentences.append(f"Choices went by {summary.metric} on {self.held_out}. Only each arm's choice was tested.")
        else:
            sentences.append(f"One configuration was trained, and every choice was made on {self.held_out}.")
        if (seeds := len(self.study.seeds)) == 1:
            sentences.append("One seed was used.")
        elif summary.cross_validated:
            sentences.append(f"The figures are means over {seeds} seeds.")
        else:
            sentences.append(
                f"The headline figures are those of seed {summary.winner.seed} alone: of {seeds} seeds, none did "
                "better on validation. An arm's figures are means over its seeds."
            )
        return " ".join(sentences)

    def _search(self, search: Search, is_named: bool) -> str:
        if not search.searched:
            return f"The arm '{search.arm}' was not searched."
        tried = f"{counted(search.at_random + search.by_tpe, 'setting')} of {', '.join(search.searched)}"
        tried += " over all splits" if self.summary.cross_validated else ""
        drawn = f"{search.at_random} drawn at random and {search.by_tpe} proposed by a TPE sampler"
        ends = [f"{search.stopped} stopped early for a low validation score"] * bool(search.stopped)
        ends += [f"{search.failed} failed"] * bool(search.failed)
        who = f"For '{search.arm}', we" if is_named else "We"
        return f"{who} tried {tried}, {'; '.join([drawn if search.by_tpe else 'drawn at random', *ends])}."

    def _region_model(self) -> list[str]:
        study, found = self.study.region_study, self.results.inputs.found
        if study:
            recipe = study.trainer.recipe(study.trainer.settle(study.params_of(REGION_ARM, {}), self.dataset.samples))
            source = f"{recipe}. One was trained in each split, without its test patients"
        elif found:
            source = f"the model '{found.models[()].card.name}', which has learned from no test patient"
        else:
            return []
        return [
            f"The region of interest is found by {source}. Training and validation used the data's own regions "
            "wherever it had them, and testing used the found ones."
        ]

    def _calibration(self) -> str:
        calibration = self.results.winner.card.calibration
        if not self.results.scoring.calibrates:
            return ""
        if (calibration.slope, calibration.intercept) == (1, 0):
            return f"Its probabilities are uncalibrated, as {self.held_out} gave no clear ground for a change."
        return f"Its probabilities were calibrated by Platt scaling on {self.held_out}, shrunk towards no change."

    def _pooling(self) -> str:
        summary, classes, sentences = self.summary, self.results.classes, []
        unit = "clips" if "clip" in summary.confusion else f"{self.noun}s"
        if "clip" in summary.confusion:
            sentences.append("Each clip got one call, from the frames that were taken of it.")
        if any(name.startswith("patient_") for name in summary.test) and not summary.has_one_image_a_patient:
            if classes.patient_rule == "any" and (len(classes.names) == 2 or classes.negative):
                sentences.append(f"A patient counted as positive, and was called so, if any of their {unit} was.")
            else:
                sentences.append(f"A patient's label and call were those of most of their {unit}.")
        if len({fold.fold for fold in summary.folds}) > 1 and self.results.scoring.calibrates:
            sentences.append("Ranking metrics were computed inside each fold, and averaged by the folds' sizes.")
        return " ".join(sentences)

    def _statistics(self) -> str:
        summary = self.summary
        drawn = "patients" if self.dataset.has_patients else f"{self.noun}s"
        seeds = (
            ", widened by the spread of the seeds where a figure is their mean" if len(summary.seed_table()) > 1 else ""
        )
        sentences = [
            f"The 95% intervals are score intervals at the variance of 1,000 bootstrap draws of {drawn}{seeds}."
        ]
        if summary.comparisons:
            corrections = ["Bonferroni's correction"] if len(summary.comparisons) > 1 else []
            corrections += ["Nadeau and Bengio's correction for overlapping splits"] if summary.cross_validated else []
            sentences.append(f"Comparisons are paired{', with ' * bool(corrections)}{' and '.join(corrections)}.")
        return " ".join(sentences)


def _kept(alike: list[Training], opening: str) -> list[str]:
    """Of one stage, in each member that has it."""
    if alike[0].epochs:
        epochs = " or ".join(dict.fromkeys(f"{one.kept} of {one.epochs}" for one in alike))
        return [f"{opening} weights of epoch {epochs} were kept."]
    chosen = dict.fromkeys(", ".join(f"{name} = {value}" for name, value in one.chosen.items()) for one in alike)
    return [f"{opening} method's settings were {' or '.join(chosen)}."] if all(chosen) else []


def _crop(crop: Crop | None) -> list[str]:
    if isinstance(crop, Margins):
        margins = (f"{margin:.0%}" if 0 < margin < 1 else f"{margin:.0f} px" for margin in crop)
        return [f"Margins of {', '.join(margins)} were cut from the left, top, right and bottom."]
    return ["Each picture was cut to its scanned area, where one could be told."] if crop else []
