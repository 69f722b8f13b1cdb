from .detection import evaluate_detector as evaluate_detector
from .metrics import Protocol as Protocol
from .metrics import Recall as Recall
from .precomputed import score_predictions as score_predictions
from .scoring import score_model as score_model
from .splits import Evaluation as Evaluation
from .splits import evaluate as evaluate
