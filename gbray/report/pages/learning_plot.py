"""The learning curve's figure."""

from matplotlib.figure import Figure

from gbray.report.summary.learning_curve import LearningCurve


def learning_plot(curve: LearningCurve) -> Figure:
    figure = Figure(figsize=(4.8, 3.0), layout="constrained")
    axes = figure.add_subplot()
    sizes = [curve.size_of(point) for point in curve.points]
    below = [point.value - point.low for point in curve.points]
    above = [point.high - point.value for point in curve.points]
    axes.errorbar(sizes, [point.value for point in curve.points], [below, above], fmt="o-", capsize=3)
    axes.set(xlabel=f"training {curve.unit}", ylabel=f"held-out {curve.metric}", xlim=(0, 1.1 * sizes[-1]))
    axes.set_xticks([0, *sizes])
    axes.spines[["top", "right"]].set_visible(False)
    return figure
