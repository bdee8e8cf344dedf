"""The 44 items of CLAIM 2024, in our own words and in its order.

Tejani et al., Checklist for Artificial Intelligence in Medical Imaging (CLAIM): 2024 Update, doi:10.1148/ryai.240300.
"""

from typing import NamedTuple


class Item(NamedTuple):
    number: int
    topic: str
    for_authors: str = ""
    """What no run can know. Empty where a run answers it all."""


SECTIONS = {
    "Title, abstract and introduction": (
        Item(1, "Title", "Say in the title or abstract that this is a study of AI, and of which kind."),
        Item(2, "Abstract", "Sum up what you set out to do, how, what you found and what you conclude."),
        Item(3, "Background", "Explain the clinical problem, and where the model would fit in care."),
        Item(4, "Aims", "State the questions that you asked, and what you expected."),
    ),
    "Design": (
        Item(5, "Timing", "Say whether the images were collected for this study or existed before it."),
        Item(6, "Kind of study", "Say what it is for, such as building a model or showing that one is feasible."),
    ),
    "Data": (
        Item(7, "Where the data came from", "Name the hospitals or public sets, the dates, and the ethics approval."),
        Item(8, "Who was eligible", "Give the rules by which patients and images were taken or turned down."),
        Item(9, "How the images were prepared", "Add whatever was done to them before gbray read them."),
        Item(10, "Which parts were used", "Say who picked any frames, crops or regions, and how."),
        Item(11, "Privacy", "Say how names and other identifiers were removed from the files and the pictures."),
        Item(12, "Gaps in the data", "Say what was missing, and what you did about it."),
        Item(13, "How the images were taken", "Give the devices and their settings, so that others could do the same."),
    ),
    "Reference standard": (
        Item(14, "What counts as the truth", "Say how each label or mark was established, such as by biopsy."),
        Item(15, "Why that standard", "Give your reasons for it, and the errors that it may have."),
        Item(16, "Who labelled", "Give their number, their experience and their instructions."),
        Item(17, "How the test images were labelled", "Describe the tools and steps, and any later correction."),
        Item(18, "How well readers agree", "Measure it between readers and within one, and say how ties were settled."),
    ),
    "Partitions": (
        Item(19, "How the data was divided"),
        Item(20, "What stays on one side"),
        Item(21, "Size of the test set", "Say what size you aimed for, and why."),
    ),
    "Model and training": (
        Item(22, "The model"),
        Item(23, "Software"),
        Item(24, "Starting weights", "If they were pretrained, cite the source and its data."),
        Item(25, "Training", "Add the hardware."),
        Item(26, "How the final model was chosen", "Report any earlier studies that you ran on the same test set."),
        Item(27, "Combining models"),
    ),
    "Evaluation": (
        Item(28, "What was measured", "Say why these measures suit the clinical question."),
        Item(29, "Uncertainty"),
        Item(30, "How stable the results are", "Add any checks of your own."),
        Item(31, "Explanations", "If you show any, give the method and say how you checked them."),
        Item(32, "Testing on the same source"),
        Item(33, "Testing elsewhere", "Report any test on data from another source, or say why there is none."),
        Item(34, "Trial registration", "If this is a clinical trial, give its registry and number."),
    ),
    "Results": (
        Item(35, "How many were taken and left out", "Add those excluded earlier, best as a flow chart."),
        Item(36, "Who is in each partition", "Add age, sex and the clinical features that matter."),
        Item(37, "Performance", "Set it against current practice or earlier work."),
        Item(38, "Diagnostic accuracy"),
        Item(39, "Errors", "Look at the wrong answers, and describe what they have in common."),
    ),
    "Discussion and other information": (
        Item(40, "Limitations", "Add the biases of how the patients were chosen and labelled."),
        Item(41, "What it means for practice", "Say how the model might be used, and what must be shown first."),
        Item(42, "Where the details are", "Say where readers can find your protocol."),
        Item(43, "What is shared", "Say whether and how others can get the code, the model and the data."),
        Item(44, "Funding", "Name the funders, and the part that they played."),
    ),
}
