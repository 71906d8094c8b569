"""The training infrastructure that all methods share.

Start at train.py. It starts a `Job` (job.py), reads the corpus (corpus_loading.py), and calls a
method's `train` with a `Run` (loop.py). The method passes the run one or more `Stage`s to execute
step by step: a torch network (network_stage.py), or embedding matrices (static/).
"""
