"""Correcting stored scenes, and choosing which to look at next."""

from sgplatform.corrections.edits import (
    Accept,
    AddAttribute,
    AddObject,
    AddRelation,
    Edit,
    MarkReviewed,
    Move,
    Reject,
    Rename,
    Withdraw,
)
from sgplatform.corrections.review import Review, correct, open_review, review_queue, undo
from sgplatform.scene.corrections import Rejection

__all__ = [
    "Accept",
    "AddAttribute",
    "AddObject",
    "AddRelation",
    "Edit",
    "MarkReviewed",
    "Move",
    "Reject",
    "Rejection",
    "Rename",
    "Review",
    "Withdraw",
    "correct",
    "open_review",
    "review_queue",
    "undo",
]
