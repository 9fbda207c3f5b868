"""The judge-aware Bradley-Terry model.

The log-odds that a wins are the judge's sharpness times the gap between the ratings, plus the judge's bias
for the first side. A rating is a remainder plus effects of its person, case and answerer, each with a normal
prior whose spread is learnt. Votes that name no judge and no such part get the plain model and a weak prior.
"""

import numpy as np
from scipy import sparse

from jurybox.grouping import group_means
from jurybox.scales.evidence import Evidence
from jurybox.scales.logistic import Logistic, squared
from jurybox.scales.votes import Votes, components_of

PLAIN_SPREAD = 4  # In log-odds, so it leaves room for odds of thousands to one.
_USUAL_SPREAD, _ITS_WEIGHT = 1.5, 2  # What a learnt spread starts from, and how many items that counts for.
_BIAS_SPREAD = 0.7
_SHARPNESS_SPREAD = 0.5
_MOST_STEPS = 60
_NEAR = 0.02


class BradleyTerry:
    """Making it fits it. All figures are in log-odds of a judge of average sharpness."""

    def __init__(self, votes: Votes, tolerance: float = 1e-3) -> None:
        self._evidence = evidence = Evidence(votes)
        self._is_plain = votes.judge is None and not votes.parts
        self.components = components_of(votes.items, evidence.a, evidence.b)
        sizes = np.bincount(self.components + 1)[self.components + 1]
        self._about_the_mean = np.where(self.components < 0, 1, 1 - 1 / sizes)
        parts = {
            name: codes
            for name, codes in votes.parts.items()
            if name == "answerer" or 0 < codes.max() < votes.items - 1
        }
        judges = len(evidence.tie_weights)
        self._lay_out({"remainder": np.arange(votes.items), **parts}, 0 if votes.judge is None else judges)
        self.sharpness, self.correlation = np.ones(judges), 0.0
        self.spreads = dict.fromkeys(self._blocks, float(PLAIN_SPREAD if self._is_plain else _USUAL_SPREAD))
        self._parameters = np.zeros(self._design.shape[1])
        self._gap_variances = np.zeros(len(evidence.a))
        self._games, self._wins = evidence.weighted(0)
        self._fit(tolerance)

    @property
    def ratings(self) -> np.ndarray:
        """About each component's mean. An item with no vote has only what its effects suggest."""
        ratings = self._loadings @ self._parameters
        return ratings - group_means(self.components.clip(0), ratings)

    @property
    def judges(self) -> np.ndarray:
        """The judges that `sharpness` and `biases` begin with. Any others share one more entry."""
        return self._evidence.own_judges

    @property
    def biases(self) -> np.ndarray:
        return self._parameters[self._biases]

    def information(self) -> np.ndarray:
        """What one vote of each judge tells about a close pair."""
        return self._evidence.tie_weights * (self.sharpness / (2 * np.cosh(self.biases / 2))) ** 2

    def margins(self) -> np.ndarray:
        """Half of each rating's 95% interval, about its component's mean."""
        model = self._regression()
        variances = model.variances(self._parameters, self._loadings, self.components + 1)
        chances = model.chances(self._parameters)
        reach = self._evidence.reach(self.correlation, chances, self.sharpness, self._leverages(chances))
        return reach * np.sqrt(variances)

    def answerers(self, components: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Their log-odds on a new question, about the mean of each of `components`, and standard errors."""
        block = self._blocks["answerer"]
        readout = sparse.eye_array(len(components), len(self._parameters), k=block.start, format="csr")
        variances = self._regression().variances(self._parameters, readout, components + 1)
        effects = self._parameters[block]
        softening = _softening(2 * sum(self.spreads.get(name, 0) ** 2 for name in ("remainder", "case")))
        return softening * (effects - group_means(components + 1, effects)), softening * np.sqrt(variances)

    def _lay_out(self, parts: dict[str, np.ndarray], biases: int) -> None:
        evidence, self._parts = self._evidence, parts
        ends = np.cumsum([0, *(codes.max() + 1 for codes in parts.values())]).tolist()
        self._blocks = {name: slice(*own) for name, *own in zip(parts, ends, ends[1:], strict=False)}
        self._biases = slice(ends[-1], ends[-1] + biases)
        columns = np.stack([codes + first for codes, first in zip(parts.values(), ends, strict=False)], 1)
        self._loadings = _rows(columns, [1] * len(parts), self._biases.stop)
        sides = [columns[evidence.a], columns[evidence.b]]
        signs = [1] * len(parts) + [-1] * len(parts)
        if biases:
            sides, signs = [*sides, evidence.judge[:, None] + ends[-1]], [*signs, 1]
        self._design = _rows(np.hstack(sides), signs, self._biases.stop)
        if len(parts) > 1:  # An effect that both sides have cancels.
            self._design.sum_duplicates()
            self._design.eliminate_zeros()
        # Which judge's sharpness scales each entry; a bias takes the 1 after the last.
        judge = np.repeat(evidence.judge, np.diff(self._design.indptr))
        self._scaled_by = np.where(self._design.indices < ends[-1], judge, -1).astype(np.int16)

    def _regression(self) -> Logistic:
        precision = np.full(len(self._parameters), _BIAS_SPREAD**-2)
        for name, block in self._blocks.items():
            precision[block] = self.spreads[name] ** -2
        design = self._design
        if self._is_plain:
            return Logistic(design, self._games, self._wins, precision)
        entries = design.data * np.append(self.sharpness, 1)[self._scaled_by]
        design = sparse.csr_array((entries, design.indices, design.indptr), design.shape)
        softening = _softening(self.sharpness[self._evidence.judge] ** 2 * self._gap_variances)
        return Logistic(design, self._games, self._wins, precision, softening)

    def _fit(self, tolerance: float) -> None:
        is_near = False
        for step in range(_MOST_STEPS):
            model, before = self._regression(), self._parameters
            self._parameters = model.improve(before)
            chances = model.chances(self._parameters)
            self._approximate_variances(model, chances, learn_spreads=step > 0 and not self._is_plain)
            if step and len(self.sharpness) > 1:
                self._learn_sharpness(model, chances)
            moved = np.abs(self._parameters - before).max() / (1 + np.abs(self._parameters).max())
            # Any sooner, what the fit has yet to learn would pass for errors that votes share.
            is_near = is_near or (step > 1 and moved < _NEAR)
            correlation = self._evidence.correlation(chances, self._leverages(chances)) if is_near else 0
            has_changed = abs(correlation - self.correlation) > _NEAR * correlation
            if correlation or self.correlation:
                self.correlation = correlation
                self._games, self._wins = self._evidence.weighted(correlation)
            if is_near and moved < tolerance and not has_changed:
                break

    def _approximate_variances(self, model: Logistic, chances: np.ndarray, learn_spreads: bool) -> None:
        """From each item's own votes, as if its opponents were known. Exact where all pairs have met."""
        information = squared(model.design).T @ model.curvatures(chances)
        precision = model.precision[0]
        alone = 1 / (information[self._blocks["remainder"]] / self._about_the_mean + precision)
        unknown = precision * alone  # The share of a remainder that its votes leave open.
        inherited, determined = np.zeros(len(alone)), {}
        for name, codes in list(self._parts.items())[1:]:
            block = self._blocks[name]
            told = information[block] * np.bincount(codes, unknown) / np.bincount(codes).clip(1)
            variances = 1 / (told + model.precision[block])
            inherited += variances[codes]
            determined[name] = told @ variances * (1 - 1 / len(told))
        determined["remainder"] = self._about_the_mean @ (
            1 - unknown - precision * inherited * (1 - unknown) ** 2
        ).clip(0)
        self.rough_variances = alone + unknown**2 * inherited
        self._gap_variances = self.rough_variances[self._evidence.a] + self.rough_variances[self._evidence.b]
        for name, block in self._blocks.items() if learn_spreads else ():  # MacKay's update.
            squares = self._parameters[block] @ self._parameters[block] + _ITS_WEIGHT * _USUAL_SPREAD**2
            # A judge that never contradicts itself would else stretch the scale without end.
            self.spreads[name] = min(float(np.sqrt(squares / (determined[name] + _ITS_WEIGHT))), PLAIN_SPREAD)

    def _learn_sharpness(self, model: Logistic, chances: np.ndarray) -> None:
        """The gaps' uncertainty counts, or a judge would gain from ratings fitted to its own votes."""
        evidence, ratings = self._evidence, self._loadings @ self._parameters
        gaps, curvatures = ratings[evidence.a] - ratings[evidence.b], model.curvatures(chances)
        slope, spread, doubt, games = (
            np.bincount(evidence.judge, own)
            for own in (
                (self._wins - self._games * chances) * gaps,
                curvatures * gaps**2,
                curvatures * self._gap_variances,
                self._games,
            )
        )
        prior = _SHARPNESS_SPREAD**-2
        sharpness = ((slope + self.sharpness * spread + prior) / (spread + doubt + prior)).clip(1e-3)
        self.sharpness = sharpness / np.average(sharpness, weights=games)

    def _leverages(self, chances: np.ndarray) -> np.ndarray:
        evidence = self._evidence
        information = self.sharpness[evidence.judge] ** 2 * chances * (1 - chances)
        return evidence.leverages(self.correlation, information, self._gap_variances)


def _softening(variances: np.ndarray | float) -> np.ndarray:
    """What shrinks log-odds to those of their mean chance, when they are uncertain (MacKay 1992)."""
    return 1 / np.sqrt(1 + np.pi / 8 * np.asarray(variances))


def _rows(columns: np.ndarray, entries: list[int], width: int) -> sparse.csr_array:
    starts = np.arange(0, columns.size + 1, len(entries), dtype=np.int32)
    data = np.tile(np.array(entries, float), len(columns))
    return sparse.csr_array((data, columns.ravel().astype(np.int32), starts), (len(columns), width))
