"""Binds a sentence's things to boxes, in many scenes at once, from the leaves of its graph to the roots."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sgplatform.retrieval.scene_index.index import REJECTED, SURE, runs
from sgplatform.retrieval.sentences import layout, lexicon
from sgplatform.retrieval.sentences.candidates import Candidates
from sgplatform.retrieval.sentences.chances import IMPOSSIBLE, LIKELY, Fit, Values, chance_of_count, sigmoid
from sgplatform.retrieval.sentences.pairs import pair_fit
from sgplatform.retrieval.sentences.query import Query
from sgplatform.retrieval.sentences.sentence import Clause, Count, Thing
from sgplatform.retrieval.sentences.things import ThingScorer, stored_attribute
from sgplatform.retrieval.sentences.weights import LEAST_CHANCE, Weights
from sgplatform.scene.geometry import Ints, Mask


@dataclass
class Options:
    """The boxes that may answer a thing, by view. Every view has at least its whole picture."""

    thing: Thing
    places: Ints
    views: Ints
    score: Values
    chance: Values
    which: Ints
    """The alternative that each box answers best."""
    links: list["Link"] = field(default_factory=list)

    @cached_property
    def starts(self) -> Ints:
        return _starts(self.views)


class Link(NamedTuple):
    """Rows of owners, in order, each with an option of the target. A counted thing gives an owner several."""

    target: Options
    owners: Ints
    chosen: Ints

    def of(self, owners: Mask) -> "Link":
        rows = owners[self.owners]
        return Link(self.target, self.owners[rows], self.chosen[rows])


class Outcome(NamedTuple):
    score: Values
    chance: Values
    link: Link | None = None


class Binder:
    def __init__(self, query: Query, candidates: Candidates, weights: Weights) -> None:
        self._query, self._boxes, self._weights = query, candidates, weights

    def roots(self) -> list[Outcome]:
        """For each of the sentence's things, by view. No box answers two of them."""
        boxes, outcomes = self._boxes, []
        taken = np.zeros(len(boxes.view), bool)
        for thing in sorted(self._query.sentence.things, key=lambda thing: thing.negated):
            options = self._options(thing)
            is_taken = taken[options.places] & ~boxes.is_whole[options.places]
            fit = Fit(np.where(is_taken, IMPOSSIBLE, options.score), options.chance * ~is_taken)
            outcome = self._best(Link(options, options.views, np.arange(len(options.views))), fit)
            if thing.negated:
                outcome = self._negated(outcome.chance, thing, boxes.wholes)
            elif outcome.link:
                taken[options.places[outcome.link.chosen]] = True
            outcomes.append(outcome)
        return outcomes

    def _options(self, thing: Thing) -> Options:
        boxes, weights = self._boxes, self._weights
        scorers = [ThingScorer(one, self._query, boxes, weights) for one in (thing, *thing.alternatives)]
        places = np.flatnonzero(np.any([boxes.is_whole, *(one.may_answer for one in scorers)], axis=0))
        fits = Fit(*np.stack([one.fit(places) for one in scorers], axis=1))
        which = _preference(fits).argmax(axis=0)
        options = Options(
            thing, places, boxes.view[places], np.choose(which, fits.score), fits.chance.max(axis=0), which
        )
        picks = []
        for clause in thing.clauses:
            outcomes = [self._clause(one, options) for one in (clause, *clause.alternatives)]
            score, chance = np.max([(one.score, one.chance) for one in outcomes], axis=0)
            if clause.negated:
                score, chance, _ = self._negated(chance, clause.target, places)
            else:
                options.links += [one.link.of(one.score == score) for one in outcomes if one.link]
                picks.append(self._pick(clause, options, score))
            options.score, options.chance = options.score + score, np.minimum(options.chance, chance)
        if thing.insists and thing in self._query.affirmed:
            whole = boxes.evidence(self._query.sentence.text)[places]
            options.score += weights.insisted_box * np.where(
                boxes.has_vector[places], whole, np.minimum(whole, 0)
            )
        if picks[1:] and boxes.texts and not (thing.plural or thing.count):
            noun = weights.bind_noun * boxes.evidence(thing.text)[places]
            weight = weights.insisted_binding if thing.insists else weights.binding
            options.score += weight * self._agreement([noun + picks[0], *picks[1:]], options)[options.views]
        return options

    def _clause(self, clause: Clause, owner: Options) -> Outcome:
        boxes, weights, names = self._boxes, self._weights, self._query.clauses[clause]
        evidence = boxes.evidence(self._query.clause_text(clause, owner.thing))[owner.places]
        if clause.target:
            score, chance, link = self._linked(clause, self._options(clause.target), owner)
            return Outcome(score + weights.clause * evidence, chance, link)
        if side := lexicon.SIDES.get(clause.preposition):
            holds = layout.is_at_side(side, boxes.boxes[owner.places]) & ~boxes.is_whole[owner.places]
            return Outcome(weights.strict_position * ~holds, 1.0 * holds)
        stored = stored_attribute(boxes, names.attributes, owner.places)
        seen = LIKELY * sigmoid(evidence - boxes.evidence(owner.thing.text)[owner.places] + 0.5)
        return Outcome(
            np.where(stored == REJECTED, IMPOSSIBLE, weights.attribute * stored + weights.clause * evidence),
            np.maximum(stored, seen * (stored != REJECTED) * bool(boxes.texts)),
        )

    def _linked(self, clause: Clause, target: Options, owner: Options) -> Outcome:
        sizes = np.diff(target.starts, append=len(target.views))
        chosen, owners = runs(target.starts[owner.views], sizes[owner.views])
        ends = [owner.places[owners], target.places[chosen]]
        subjects, objects = ends[::-1] if clause.passive else ends
        pair = pair_fit(clause, self._query.clauses[clause], self._boxes, subjects, objects, self._weights)
        fit = Fit(
            pair.score + self._weights.target * target.score[chosen],
            np.minimum(pair.chance, target.chance[chosen]),
        )
        return self._best(Link(target, owners, chosen), fit)

    def _best(self, rows: Link, fit: Fit) -> Outcome:
        """For each owner, the best of its rows."""
        starts, preference = _starts(rows.owners), _preference(fit)
        best = np.flatnonzero(preference == np.maximum.reduceat(preference, starts)[rows.owners])
        best = best[_starts(rows.owners[best])]
        if count := rows.target.thing.count:
            return self._counted(count, rows, fit, best)
        link = Link(rows.target, rows.owners[best], rows.chosen[best])
        return Outcome(
            fit.score[best],
            np.maximum.reduceat(fit.chance, starts),
            link,
        )

    def _counted(self, count: Count, rows: Link, fit: Fit, best: Ints) -> Outcome:
        """A box that a person has labelled counts, however small it is."""
        boxes, weights, (target, owners, chosen) = self._boxes, self._weights, rows
        places, starts = target.places[chosen], _starts(owners)
        chance, area = fit.chance * ~boxes.is_whole[places], boxes.area[places].clip(min=1e-9)
        chance = chance * ~boxes.repeats(places, owners)
        largest = np.maximum.reduceat(area * (chance > 0.5), starts)[owners].clip(min=area)
        is_human = chance == SURE
        counted = np.where(is_human, SURE, LIKELY * weights.counted(chance, area / largest) * (chance > 0.05))
        fits = chance_of_count(count, counted, owners, len(best))
        # People's labels settle the number, whatever else a model has found.
        by_people = np.bincount(owners, is_human, len(best))
        is_sure = (by_people >= max(count.least, 1)) & (
            by_people <= (np.inf if count.most is None else count.most)
        )
        members = np.where(is_sure[owners], is_human, counted > 0.5)
        members[best] |= (np.bincount(owners, members, len(best)) == 0) & (count.least > 0)
        weight = weights.count_loosely if self._query.counts_loosely(target.thing) else weights.count
        return Outcome(
            fit.score[best] * (count.least > 0) + weight * np.log(LEAST_CHANCE + np.maximum(fits, is_sure)),
            np.where(is_sure, SURE, LIKELY * fits**0.75),
            Link(target, owners[members], chosen[members]),
        )

    def _negated(self, chance: Values, thing: Thing | None, places: Ints) -> Outcome:
        score = self._weights.negation * np.log(LEAST_CHANCE + 1 - chance)
        if thing:
            evidence = np.max(
                [self._boxes.evidence(one.text)[places] for one in (thing, *thing.alternatives)], axis=0
            )
            score += self._weights.negated_evidence * evidence
        # What is absent has no label, so it must not keep a scene from counting as confirmed.
        return Outcome(score, np.where(chance < 0.5, SURE, 0.0))

    def _pick(self, clause: Clause, owner: Options, score: Values) -> Values:
        """The logit with which a clause picks each of its owner's boxes."""
        evidence, weights = self._boxes.evidence, self._weights
        logits = weights.bind_clause * evidence(self._query.clause_text(clause, owner.thing))
        of_target = evidence(clause.target.text if clause.target else "")
        logits = (logits + weights.bind_target * of_target)[owner.places]
        logits += weights.bind_part * self._boxes.best_within(owner.places, of_target)
        return logits + weights.bind_graph * score.clip(min=-30)

    def _agreement(self, picks: list[Values], owner: Options) -> Values:
        """For each view, the log chance that all mean one box, by how far they agree beyond luck."""
        starts, usable = owner.starts, self._boxes.has_vector[owner.places]
        rivals = np.add.reduceat(usable, starts, dtype=np.int64)
        prior = self._weights.bind_area * np.log(self._boxes.area[owner.places].clip(min=1e-4))
        logits = np.where(usable, np.array(picks, np.float64) + prior, -200)
        shares = np.exp(logits - np.maximum.reduceat(logits, starts, axis=1)[:, owner.views])
        shares /= np.add.reduceat(shares, starts, axis=1)[:, owner.views]
        together = np.log(np.add.reduceat(shares.prod(axis=0), starts) + 1e-9)
        odds = together + (len(picks) - 1) * self._weights.bind_crowd * np.log(rivals.clip(min=1))
        lead = self._weights.bind_offset - np.logaddexp(0, -odds * (rivals > 0))  # even, where all are specks
        # Or any group of people that happens to agree would pass the one person who fits.
        return np.where(rivals != 1, np.minimum(lead, self._weights.bind_reward * lead), 0)


def _starts(owners: Ints) -> Ints:
    return np.flatnonzero(np.diff(owners, prepend=-1))


def _preference(fit: Fit) -> Values:
    """What people have labelled comes first."""
    return fit.score.astype(float) + 1e7 * (fit.chance == SURE)
