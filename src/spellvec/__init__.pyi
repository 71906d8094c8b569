"""The public names. `lazy_loader` reads this stub, and imports each name on first access."""

from .analysis.semantic_change import Change as Change
from .analysis.semantic_change import compare as compare
from .analysis.senses import Sense as Sense
from .analysis.senses import senses as senses
from .analysis.variants import variants as variants
from .contextual.generation import TextGenerator as TextGenerator
from .contextual.language_model import LanguageModel as LanguageModel
from .contextual.language_model import LineScore as LineScore
from .distillation.distill import distill as distill
from .errors import MissingExtraError as MissingExtraError
from .errors import MissingWordError as MissingWordError
from .errors import SpellvecError as SpellvecError
from .evaluation.report.page import report as report
from .evaluation.results import Measure as Measure
from .evaluation.suite import evaluate as evaluate
from .finetuning.finetune import finetune as finetune
from .finetuning.predictor import Predictor as Predictor
from .formats.loading import load as load
from .linking.linkage import ClusterIds as ClusterIds
from .linking.linkage import Link as Link
from .linking.linkage import LinkageSummary as LinkageSummary
from .linking.linkage import Links as Links
from .linking.linkage import cluster_duplicates as cluster_duplicates
from .linking.linkage import link_records as link_records
from .methods.cove.cove_model import Cove as Cove
from .methods.elmo.elmo_model import Elmo as Elmo
from .methods.nplm.nplm_model import Nplm as Nplm
from .methods.transformer.decoding import Filling as Filling
from .methods.transformer.sentence_transformer import (
    SentenceTransformer as SentenceTransformer,
)
from .methods.transformer.transformer_model import Transformer as Transformer
from .models.aligned_vectors import AlignedVectors as AlignedVectors
from .models.character.character_vectors import CharacterVectors as CharacterVectors
from .models.model2vec_vectors import Model2Vec as Model2Vec
from .models.provenance import Provenance as Provenance
from .models.subword_vectors import FloretVectors as FloretVectors
from .models.subword_vectors import SubwordVectors as SubwordVectors
from .models.table_vectors import TableVectors as TableVectors
from .models.table_vectors import from_vectors as from_vectors
from .models.word_vectors import WordVectors as WordVectors
from .search.index import Index as Index
from .search.matches import Match as Match
from .search.matches import Pair as Pair
from .spelling.variant_detection import Variant as Variant
from .training.train import train as train

__version__: str
