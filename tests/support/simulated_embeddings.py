import numpy as np

from resight.ops.similarity import l2_normalize


def simulate_cameras(identity_count, camera_count, dimensions=384, bias=0.9):
    """Return (cameras, identities, dimensions) embeddings with a bias per camera."""
    rng = np.random.default_rng(0)
    identities = rng.normal(size=(identity_count, dimensions))
    biases = bias * rng.normal(size=(camera_count, 1, dimensions))
    noise = 0.8 * rng.normal(size=(camera_count, identity_count, dimensions))
    return l2_normalize(identities + biases + noise)
