"""Pinned revisions of the hub models that the bundled models and the published figures depend on."""

from typing import NamedTuple


class Pin(NamedTuple):
    revision: str
    file_hash: str
    """Of the weights at that revision. Versions are made from it."""
    tensors_hash: str
    """Recognises the same weights in a file that was saved again."""


PINS = {
    "facebook/detr-resnet-50": Pin(
        "1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b",
        "830f5e2eeaada8c8c8281779dcc8ab12833972eb8514ed0a35be6c1d4420ad81",
        "166718b98a7a0c315fc151fd4755f6b53126a012ce0eca2f5b6dc266dd4475a1",
    ),
    "sentence-transformers/all-MiniLM-L6-v2": Pin(
        "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
        "53aa51172d142c89d9012cce15ae4d6cc0ca6895895114379cacb4fab128d9db",
        "d82d2bde0dae548334476eb785525f1b5949cea53635c88b84fb1162dd93580d",
    ),
    "timm/resnet50.a1_in1k": Pin(
        "767268603ca0cb0bfe326fa87277f19c419566ef",
        "773525d5821de224f8f30c33377b7a795d7863e08522698200d3217d3f2a41bb",
        "17e13b2599de5fd6832458d39c9bfe7507d322b296235cdb62a40e5cd442a005",
    ),
    "timm/vgg16.tv_in1k": Pin(
        "b8d8aa2dd860af9233c8c67385a8097fd6c35d3f",
        "57b026918159a6bf9faf8405c3a551903768e7138989d9c6224a14227203fad8",
        "39b3049fbaaea9097b5d7164c9e17e41fd06da6145fdefa0cebc25749beb9c23",
    ),
    "google/siglip2-base-patch16-224": Pin(
        "75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2",
        "612923381c76ec5a9bed335d1c48827e3f2e506ac31b044b63b2031fadee6a0b",
        "242d7c26730fca5ee4c07c25949a065d021a09a93f0c804494e67c532c86bbe8",
    ),
}
