"""Randomly initialised detectors of transformers, each with its processor, small enough for a test."""

import string

import torch
import transformers as hf

LABELS = {"id2label": {0: "Cat", 1: "cup", 2: "dog"}}
SIDES = {"size": {"shortest_edge": 128, "longest_edge": 256}}
SQUARE = {"size": {"height": 128, "width": 128}}
PADDED = {"size": {"max_height": 192, "max_width": 192}, "do_pad": True}
PADDED |= {"pad_size": {"height": 192, "width": 192}}
TOWER = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
DECODER = {"d_model": 32, "encoder_layers": 1, "decoder_layers": 2, "num_queries": 12}
DECODER |= {"encoder_ffn_dim": 32, "decoder_ffn_dim": 32}
REAL_TIME = DECODER | {"encoder_in_channels": [16, 24, 32], "encoder_hidden_dim": 32}
REAL_TIME |= {"decoder_in_channels": [32] * 3}


def resnet(kind=None):
    sizes = {"embedding_size": 8, "hidden_sizes": [8, 16, 24, 32], "depths": [1] * 4}
    return (kind or hf.ResNetConfig)(**sizes, out_indices=[2, 3, 4])


def lively(model):
    """Fresh heads give every query the same answer, which would hide a mix-up."""
    for name, weight in model.named_parameters():
        if weight.ndim == 2 and any(part in name for part in ("class", "box", "query", "detection")):
            torch.nn.init.normal_(weight, std=0.15)
    return model


def detr(family, processor=None, sides=SIDES, backbone=resnet, **options):
    def make():
        config = getattr(hf, f"{family}Config")(backbone_config=backbone(), **LABELS, **DECODER | options)
        model = getattr(hf, f"{family}ForObjectDetection")(config)
        return lively(model), getattr(hf, f"{processor or family}ImageProcessor")(**sides)

    return make


def yolos():
    config = hf.YolosConfig(**TOWER, **LABELS, image_size=[128, 192], num_detection_tokens=12)
    return lively(hf.YolosForObjectDetection(config)), hf.YolosImageProcessor(**SIDES)


def owlv2():
    pieces = [letter + end for letter in string.ascii_lowercase for end in ("", "</w>")]
    vocabulary = {piece: row for row, piece in enumerate(["!", *pieces, "<|startoftext|>", "<|endoftext|>"])}
    tokenizer = hf.CLIPTokenizer(vocab=vocabulary, merges=[], pad_token="!", model_max_length=24)
    text = TOWER | {"vocab_size": len(vocabulary), "max_position_embeddings": 24}
    config = hf.Owlv2Config(text_config=text, vision_config=TOWER | {"image_size": 96}, projection_dim=32)
    model = hf.Owlv2ForObjectDetection(config)
    for weight in (*model.class_head.parameters(), *model.box_head.parameters()):
        torch.nn.init.normal_(weight, std=0.1)
    return model, hf.Owlv2Processor(hf.Owlv2ImageProcessor(size={"height": 96, "width": 96}), tokenizer)


def grounding_dino():
    # The model knows BERT's markers and full stop by their numbers.
    known = {0: "[PAD]", 100: "[UNK]", 101: "[CLS]", 102: "[SEP]", 103: "[MASK]", 1012: "."}
    known |= {1: "cat", 2: "red", 3: "cup"}
    tokenizer = hf.BertTokenizer(vocab={known.get(row, f"[{row}]"): row for row in range(1030)})
    swin = hf.SwinConfig(embed_dim=8, depths=[1] * 4, num_heads=[1] * 4, window_size=2, out_indices=[2, 3, 4])
    text = TOWER | {"model_type": "bert", "vocab_size": 1030}
    config = hf.GroundingDinoConfig(backbone_config=swin, text_config=text, **DECODER)
    processor = hf.GroundingDinoProcessor(hf.GroundingDinoImageProcessor(**SIDES), tokenizer)
    return hf.GroundingDinoForObjectDetection(config), processor


SMALL_MODELS = {
    "detr": detr("Detr"),
    "conditional-detr": detr("ConditionalDetr"),
    "deformable-detr": detr("DeformableDetr"),
    "rt-detr": detr("RTDetr", sides=SQUARE, backbone=lambda: resnet(hf.RTDetrResNetConfig), **REAL_TIME),
    "d-fine": detr("DFine", "RTDetr", SQUARE, lambda: resnet(hf.RTDetrResNetConfig), **REAL_TIME),
    "padded": detr("Detr", sides=PADDED),
    "yolos": yolos,
}
ZERO_SHOT_MODELS = {"owlv2": owlv2, "grounding-dino": grounding_dino}
