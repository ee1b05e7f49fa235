"""What the names of measures in stored results mean."""

from typing import NamedTuple


class MeasureText(NamedTuple):
    title: str
    description: str
    figure: str = ""  # for a measure with several strengths, the file name of its curve


def _corruption(title: str, description: str) -> MeasureText:
    value = "The value is the mean accuracy over the strengths, so it includes any lead on the"
    return MeasureText(title, f"{description} {value} plain images.")


BALANCED = "balanced_accuracy"
MEASURE_TEXTS = {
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
        "Consistency is the share of small shifts of a test image that leave the prediction "
        "unchanged. Read it beside accuracy: a network that always answers one class is perfectly"
        " consistent.",
    ),
    "deformed_accuracy": MeasureText(
        "Accuracy when deformed",
        "Accuracy when deformed is the mean over the strengths of a smooth elastic deformation, "
        "so it includes any lead on the plain images. A strength is how far a pixel typically "
        "moves, as a share of the side.",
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
