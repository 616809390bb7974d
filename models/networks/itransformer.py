"""iTransformer, a Transformer across channels: here, EMAformer without its three embeddings.

Liu et al., "iTransformer: Inverted Transformers Are Effective for Time Series Forecasting",
ICLR 2024 (arXiv 2310.06625).
"""

from cyclecast.models.networks.emaformer import Emaformer, EmaformerSettings


class ITransformerSettings(EmaformerSettings):
    channel_embedding: bool = False
    phase_embedding: bool = False
    joint_embedding: bool = False


class ITransformer(Emaformer):
    Settings = ITransformerSettings
    baseline = True
