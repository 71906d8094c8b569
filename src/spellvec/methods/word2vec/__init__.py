"""Skip-gram and CBOW (Mikolov et al. 2013), for word2vec and fastText.

Start at prediction_stage.py. Each training step turns one corpus shard into a `SpanBatch`
(batch.py, which also defines the terms) for cpu_backend.py or gpu_backend.py. On a CPU, rounds.py
distributes the batch over threads, which call the gradient step in span_step.py.
"""
