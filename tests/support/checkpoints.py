"""Tiny checkpoints with random weights and a tokenizer of their own. They need torch, and no network.

Give a folder as the model. Each is made and exported once, and then kept with Tilescope's other caches.
"""

import functools
import importlib.util
import shutil
import tempfile
from pathlib import Path

import numpy as np

from support import lacking
from tilescope.io.files import cache_folder, file_digest

WORDS = (
    "the a of and to in is it that was for on with as this not but very film good bad great dull story cat "
    "dog sat ran mat tile core chip matrix compiler cuts each into places every grid . , ! ?"
)
LABELS = {0: "NEGATIVE", 1: "POSITIVE"}
DECODER = {
    "model_type": "llama",
    "architectures": ["LlamaForCausalLM"],
    "hidden_size": 128,
    "intermediate_size": 256,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 64,
    "vocab_size": 64,
    "initializer_range": 0.08,
}
CLASSIFIER = {
    "model_type": "distilbert",
    "architectures": ["DistilBertForSequenceClassification"],
    "dim": 64,
    "hidden_dim": 128,
    "n_layers": 1,
    "n_heads": 2,
    "vocab_size": 64,
    "initializer_range": 0.2,
    "id2label": LABELS,
}


def need_torch():
    if not all(map(importlib.util.find_spec, ("torch", "transformers", "timm", "onnxscript"))):
        lacking("The torch extra is not installed. Run `make dev`.")


def tiny_decoder():
    """A Llama of two layers, with grouped-query attention and bfloat16 weights. Its tokenizer cannot pad."""
    return _checkpoint("tiny-decoder")


def tiny_classifier():
    """A DistilBERT of one layer, with the labels NEGATIVE and POSITIVE."""
    return _checkpoint("tiny-classifier")


def assert_close(actual, expected):
    """As near as float32 comes when it adds in another order. `expected` is torch's."""
    expected = expected.detach().numpy()
    assert actual.shape == expected.shape
    assert np.linalg.norm(actual - expected) < 1e-4 * np.linalg.norm(expected)


def built(settings):
    """A transformers model with seeded weights, for inference."""
    need_torch()
    import torch
    import transformers

    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(**settings)
    return getattr(transformers, settings["architectures"][0])(config).eval()


@functools.cache
def _checkpoint(name):
    need_torch()
    folder = cache_folder() / "test-checkpoints" / file_digest(Path(__file__))[:12] / name
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        draft = Path(tempfile.mkdtemp(dir=folder.parent))
        is_decoder = name == "tiny-decoder"
        (built(DECODER).bfloat16() if is_decoder else built(CLASSIFIER)).save_pretrained(draft)
        _tokenizer(is_decoder).save_pretrained(draft)
        try:
            draft.rename(folder)
        except OSError:  # The other test worker was first.
            shutil.rmtree(draft)
    return str(folder)


def _tokenizer(is_decoder):
    import tokenizers
    import transformers

    vocabulary = {
        word: index for index, word in enumerate(["[PAD]", "[UNK]", "[CLS]", "[SEP]", *WORDS.split()])
    }
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, "[UNK]"))
    tokenizer.normalizer = tokenizers.normalizers.Lowercase()
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    special = {"eos_token": "[SEP]"}
    if not is_decoder:
        tokenizer.post_processor = tokenizers.processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
        special = {"pad_token": "[PAD]", "cls_token": "[CLS]", "sep_token": "[SEP]"}
    return transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, unk_token="[UNK]", **special)
