"""BiCharaConv (Luka, Soulier and Picard): compute a word's vector from its characters.

Start at recipes.py. By default, stage one trains static word embeddings, and stage two fits an
encoder to them (encoder_training.py). The model keeps the embeddings, quantized
(product_quantization.py), and the encoder as an ONNX graph (encoder_export.py). end_to_end.py is
the paper's recipe, which has no static embeddings. The torch modules are in compact_encoder.py and
paper_encoder.py.
"""
