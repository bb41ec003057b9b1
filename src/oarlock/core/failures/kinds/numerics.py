"""Divergence and precision."""

from oarlock.core.failures.kind import Kind, Weight
from oarlock.core.states import Cause

KINDS = (
    Kind(
        "loss-scale",
        Cause.ERROR,
        "loss scale already at minimum|minimum loss scale reached",
        "Gradients keep overflowing in fp16. Use bf16 or fp32 precision, or lower the learning rate.",
    ),
    Kind(
        "fp16-weights",
        Cause.ERROR,
        "attempting to unscale fp16 gradients|non finite check and unscale cuda not implemented for",
        "Keep the trained weights in fp32 and let autocast lower the precision, or use bf16 with no gradient scaler.",
    ),
    Kind(
        "nan-probabilities",
        Cause.ERROR,
        "probability tensor contains either",
        "The model's output is NaN. Use bf16 or fp32 precision in place of fp16, and check that its training did "
        "not diverge.",
    ),
    Kind(
        "nan-input",
        Cause.ERROR,
        "input contains nan|input x contains nan|input y contains nan|contains infinity or a value too large|"
        "label contains nan|input data contains inf|must not contain infs or nans",
        "Clean or impute the data's missing and infinite values. If they are the model's own output, it diverged: "
        "lower the learning rate.",
    ),
    Kind(
        "diverged",
        Cause.ERROR,
        "loss is nan|loss is inf|loss is infinite|loss is not finite|loss became nan|loss became infinite|"
        "loss diverged|training diverged|training has diverged|model diverged|nan loss|non finite loss|nan detected|"
        "detected nan|nan or inf|inf or nan|found nan|nan in loss|nan encountered|returned nan values|is non finite|"
        "gradients are nan|tensor had nan values|nanlossduringtrainingerror|floatingpointerror|"
        "invalid loss terminating|nan found|unexpected result nan|matrix contains invalid numeric entries|"
        "to satisfy the constraint * nan|cannot convert float nan to integer|loss * contains nan|nan is not finite|"
        "is nan at|nan gradient|nan gradients|nan values in loss|loss was nan|loss exploded|nan in local|"
        "nan during training|outputs not finite",
        "Training diverged. Lower the learning rate, clip gradients, use bf16 or fp32 precision in place of fp16, "
        "and check the data for NaN.",
        regex=r"(?i)^(?!.*(nan|found_inf)[ _]?(loss|detected|found)\W{1,3}(\d|false))",
    ),
    Kind(
        "half-on-cpu",
        Cause.ERROR,
        "not implemented for half|not implemented for bfloat16",
        "This operation lacks that precision on this device, often the CPU. Ask for --gpus, or use the float32 dtype.",
    ),
    Kind(
        "singular-matrix",
        Cause.ERROR,
        "linalgerror * not positive definite|linalgerror * singular|notpsderror",
        "Check the matrix for NaN, add a small value to its diagonal, or compute in float64.",
    ),
    Kind(
        "dtype-mismatch",
        Cause.ERROR,
        "must have the same dtype|to have the same dtype|expected scalar type|input type * should be the same|"
        "found dtype * but expected|only support fp16 and bf16|following scalar types",
        "Cast the inputs and the model to the same dtype, or run the step under autocast.",
        weight=Weight.GENERAL,
    ),
    Kind(
        "nan-in-last-line",
        Cause.ERROR,
        "loss nan",
        "Its last loss was NaN, so training diverged. Lower the learning rate, clip gradients, or use bf16 in "
        "place of fp16.",
        weight=Weight.ECHO,
    ),
)
