"""What a study's results folder holds."""

TABLES = (
    "scores",
    "blocks",
    "folds",
    "labels",
    "models",
    "layer_groups",
    "summary",
    "deviations",
    "pair_accuracy",
    "pair_scores",
    "geometry",
    "drift",
    "held_out_loss",
    "onsets",
    "family_onsets",
)
COMPARISON_FILES = ("comparison.parquet", "comparison.md", "comparison.tex", "models.md")
RESULT_FILES = (*(f"{name}.parquet" for name in TABLES), *COMPARISON_FILES, "provenance.json", "figures", "report.html")
