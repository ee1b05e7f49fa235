"""What the names of measures in stored results mean."""

from typing import NamedTuple


class MeasureText(NamedTuple):
    title: str
    description: str
    figure: str = ""  # for a measure with several strengths, the file name of its curve

    def naming(self, primary: str) -> "MeasureText":
        """With the primary measure's name for {score}, and its title for {Score}."""
        names = {"score": PRIMARY_NAMES[primary], "Score": MEASURE_TEXTS[primary].title}
        return MeasureText(*(text.format_map(names) for text in self))


def _corruption(title: str, description: str) -> MeasureText:
    return MeasureText(title, f"{description} {_OVER_STRENGTHS}")


_OVER_STRENGTHS = (
    "The value is the {score}, averaged over the strengths, so it includes any lead on the plain "
    "images."
)
BALANCED = "balanced_accuracy"
# By objective, the measure that a result's `accuracy` fields hold, and how a sentence names it.
PRIMARY = {"classification": "accuracy", "segmentation": "miou"}
PRIMARY_NAMES = {"accuracy": "accuracy", "miou": "mean IoU"}
MEASURE_TEXTS = {
    "miou": MeasureText(
        "Mean IoU",
        "Mean IoU sums each class's intersections and unions over the test set, and averages their "
        "ratios over the classes.",
    ),
    "dice": MeasureText(
        "Dice", "Dice is summed and averaged as mean IoU is. It is the F1 score of the pixels."
    ),
    "boundary_accuracy": MeasureText(
        "Accuracy near boundaries",
        "Accuracy near boundaries counts only the pixels within 2 of another class in the true "
        "mask, where lost detail shows most.",
    ),
    "accuracy": MeasureText(
        "Accuracy", "Accuracy is the share of test images that the kept weights get right."
    ),
    BALANCED: MeasureText(
        "Balanced accuracy",
        "The test set is imbalanced, so accuracy favours its large classes. Balanced accuracy is "
        "the mean of the classes' recalls.",
    ),
    "consistency": MeasureText(
        "Consistency under shifts",
        "Consistency is the share of predictions that a small shift of the test image leaves "
        "unchanged. Read it beside {score}: a network that always answers one class is perfectly "
        "consistent.",
    ),
    "deformed_accuracy": MeasureText(
        "{Score} when deformed",
        "The deformation is smooth and elastic. A strength is how far a pixel typically moves, as "
        f"a share of the side. {_OVER_STRENGTHS}",
        "deformation",
    ),
    "noise": _corruption(
        "Noise", "Gaussian noise is added. A strength is its standard deviation, where white is 1."
    ),
    "blur": _corruption(
        "Blur",
        "The blur is Gaussian. A strength is its standard deviation, as a share of the side.",
    ),
    "contrast": _corruption(
        "Contrast", "A strength is the share of the contrast that is taken away."
    ),
    "brightness": _corruption(
        "Brightness",
        "Half of the images are multiplied by 1 + the strength, and the others divided by it.",
    ),
    "jpeg": _corruption("JPEG", "A strength is 100 less the JPEG quality."),
    "rotation": _corruption(
        "Rotation", "Half of the images are turned each way. A strength is the angle in degrees."
    ),
    "scale": _corruption(
        "Scale",
        "Half of the images grow by the factor 1 + the strength, and the others shrink by it.",
    ),
}
MEASURE_FIGURES = [text.figure for text in MEASURE_TEXTS.values() if text.figure]
