"""The thesis Transformer's weights in Pegasus, the model of transformers that has its shape."""

import torch
from transformers import PegasusConfig, PegasusForConditionalGeneration

from reference_models.thesis.transformer import sinusoids
from reference_models.thesis.vocabulary import END, START, UNKNOWN

POSITIONS = 128
SPLIT = {
    "attention_norm": ["self_attn_layer_norm"],
    "attention_in": ["self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"],
    "attention_out": ["self_attn.out_proj"],
    "source_norm": ["encoder_attn_layer_norm"],
    "source_query": ["encoder_attn.q_proj"],
    "source_key_value": ["encoder_attn.k_proj", "encoder_attn.v_proj"],
    "source_out": ["encoder_attn.out_proj"],
    "feed_norm": ["final_layer_norm"],
    "feed_in": ["fc1"],
    "feed_out": ["fc2"],
}


def as_pegasus(network):
    shape = network.encoder.shape
    sizes = {"layers": shape.layers, "attention_heads": shape.heads, "ffn_dim": shape.feed_forward}
    config = PegasusConfig(
        **{f"{side}_{key}": n for side in ("encoder", "decoder") for key, n in sizes.items()},
        vocab_size=network.embedding.num_embeddings,
        d_model=shape.width,
        max_position_embeddings=POSITIONS,
        activation_function="relu",
        scale_embedding=True,
        tie_word_embeddings=False,
        pad_token_id=UNKNOWN,
        decoder_start_token_id=START,
        eos_token_id=END,
        forced_eos_token_id=None,
        # Both are fixed in Pegasus, but CTranslate2 reads them from here.
        normalize_before=True,
        normalize_embedding=False,
    )
    weights = {
        "model.shared.weight": network.embedding.weight,
        "lm_head.weight": network.output.weight,
        "final_logits_bias": network.output.bias[None],
    }
    for side in ("encoder", "decoder"):
        stack, prefix = getattr(network, side), f"model.{side}"
        weights[f"{prefix}.embed_tokens.weight"] = network.embedding.weight
        weights[f"{prefix}.embed_positions.weight"] = sinusoids(
            torch.arange(POSITIONS), shape.width
        )
        weights |= stack.norm.state_dict(prefix=f"{prefix}.layer_norm.")
        for layer, block in enumerate(stack.blocks):
            for key, tensor in block.state_dict().items():
                name, part = key.split(".")
                for theirs, piece in zip(SPLIT[name], tensor.chunk(len(SPLIT[name])), strict=True):
                    weights[f"{prefix}.layers.{layer}.{theirs}.{part}"] = piece
    model = PegasusForConditionalGeneration(config)
    model.load_state_dict(weights)
    for module in model.modules():
        if isinstance(module, torch.nn.LayerNorm):
            module.eps = shape.epsilon
    return model.eval()
