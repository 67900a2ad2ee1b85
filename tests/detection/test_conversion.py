import pytest
import transformers
from transformers import modeling_utils

from resight import ResightError
from resight.detection.conversion import convert_detector


def test_repository_without_safetensors_is_not_sent_for_conversion(monkeypatch, tmp_path):
    """The hub is mocked as a repository that has a configuration and no safetensors file."""
    requests = []
    for name in ("DISABLE_SAFETENSORS_CONVERSION", "HF_HUB_OFFLINE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(modeling_utils, "is_offline_mode", lambda: False)
    monkeypatch.setattr(modeling_utils, "cached_file", lambda *_, **__: None)
    monkeypatch.setattr(modeling_utils, "has_file", lambda *_, **__: False)
    monkeypatch.setattr(modeling_utils, "auto_conversion", lambda name, **_: requests.append(name))

    def load_weights(name, *, use_safetensors, trust_remote_code):
        return modeling_utils._get_resolved_checkpoint_files(
            name,
            variant=None,
            gguf_file=None,
            use_safetensors=use_safetensors,
            user_agent=None,
            is_remote_code=trust_remote_code,
        )

    monkeypatch.setattr(transformers.AutoModelForObjectDetection, "from_pretrained", load_weights)
    with pytest.raises(ResightError, match="has no safetensors weights"):
        convert_detector("example/detector", tmp_path)
    assert requests == []
