"""The words of a result that a report must know too. Importing them costs nothing."""

FORMAT_VERSION = 1

MACRO = "macro"  # the class of a mean over the classes
# Where a threshold was chosen
THIS_DATA, ON_VALIDATION, PER_FOLD = "this data", "validation", "validation, per fold"
