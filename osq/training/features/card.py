"""The page that stands beside a model file."""

from osq.evaluation.tables import escaped
from osq.features.model import Model
from osq.training.features.recipe import Recipe


def card_text(
    model: Model, recipe: Recipe, weight: float, steps: int, counts: tuple[int, int], data: str
) -> str:
    """`counts` are the numbers of training and of validation clouds."""
    card = model.card
    layers = ", ".join(map(str, [*recipe.widths, "maximum", *recipe.transform]))
    if recipe.branches > 1:
        layers += f", in each of {recipe.branches} branches"
    return f"""# {card.name}

A model for `osq features`: it turns one object's points into a short code, and predicts the \
class from that code.
It knows only these classes, and objects oriented as in its training data: \
{escaped(", ".join(card.classes))}.

- Hash: `{model.hash.hex()}`
- Data: {data or "not stated"}
- Training: recipe `{recipe.name}`, lambda {weight:g}, {steps:,} steps on {counts[0]:,} clouds
- Encoder: {card.points} points through {layers}; {card.macs:,} multiply-adds per cloud
- Code: {len(model.prior.sizes)} channels in use
- On {counts[1]:,} held-out clouds: {card.bits:.1f} bits per cloud, \
{card.accuracy:.1%} classified correctly
"""
