"""The names of the evaluation tasks, and the scores published by Luka, Soulier and Picard."""

DEFAULT_TASKS = ("similarity", "concreteness", "features", "analogies", "typos")
TASKS = (*DEFAULT_TASKS, "french", "texts")
JOBS = ("vectors", "classifier", "matching")
"""The subtasks of the task `texts`."""
BASELINE = "TF-IDF"
PROTOCOLS = ("default", "paper")
PAPER_MODELS = ("GloVe", "fastText", "BiCharaConv")
PAPER_FIGURES = {
    "similarity": (0.53, 0.45, 0.52),
    "men": (0.75, 0.60, 0.72),
    "mturk771": (0.65, 0.44, 0.66),
    "rw": (0.41, 0.53, 0.42),
    "semsim": (0.66, 0.62, 0.63),
    "simlex999": (0.37, 0.37, 0.35),
    "usf": (0.24, 0.12, 0.21),
    "vissim": (0.53, 0.51, 0.48),
    "ws353": (0.61, 0.37, 0.67),
    "concreteness": (0.68, 0.71, 0.70),
    "features": (0.44, 0.52, 0.47),
    "features-encyclopaedic": (0.50, 0.69, 0.53),
    "features-function": (0.52, 0.55, 0.64),
    "features-sound": (0.26, 0.35, 0.40),
    "features-tactile": (0.16, 0.21, 0.29),
    "features-taste": (0.43, 0.57, 0.52),
    "features-taxonomic": (0.79, 0.83, 0.65),
    "features-visual-colour": (0.28, 0.35, 0.29),
    "features-visual-form_and_surface": (0.50, 0.59, 0.46),
    "features-visual-motion": (0.48, 0.58, 0.41),
}
"""For each measure, the published scores of `PAPER_MODELS`."""
