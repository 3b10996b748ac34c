"""The list of every kind of stored result."""

from probesweep.products import drift, erasure, geometry, induction, interchange, pair_scores
from probesweep.products.builtin_task import BuiltinTaskRows
from probesweep.products.downloads import CheckpointDownload, TeacherDownload, TokenizerDownload
from probesweep.products.layer_product import LayerAnalysis
from probesweep.products.model_product import ModelTable
from probesweep.products.predictions import Predictions
from probesweep.products.probe_scores import BagOfWordsScores, ProbeScores
from probesweep.products.product import Product
from probesweep.products.tokenized_corpus import TokenizedCorpus
from probesweep.products.trained_model import TrainedModel
from probesweep.products.transfer import Transfer
from probesweep.products.user_analyses import UserLayerAnalysis, UserModelAnalysis
from probesweep.products.vectors import Vectors

# What a study can name under `analyses`. Add a new analysis here, and import its module above.
ANALYSES: list[type[LayerAnalysis | ModelTable | pair_scores.PairScores]] = [
    pair_scores.PairScores,
    geometry.Geometry,
    drift.Drift,
    interchange.Interchange,
    erasure.Erasure,
    induction.Induction,
]

PRODUCTS: list[type[Product]] = [
    BuiltinTaskRows,
    CheckpointDownload,
    TeacherDownload,
    TokenizerDownload,
    TokenizedCorpus,
    TrainedModel,
    Vectors,
    ProbeScores,
    BagOfWordsScores,
    Transfer,
    Predictions,
    *ANALYSES,
    UserLayerAnalysis,
    UserModelAnalysis,
]

# The columns of each table that built-in products fill. A table is written even if it has no rows.
TABLE_COLUMNS = {name: columns for product in PRODUCTS for name, columns in product.tables.items()}


def product_versions() -> dict[str, int]:
    return {product.name: product.version for product in PRODUCTS if product.version is not None}
