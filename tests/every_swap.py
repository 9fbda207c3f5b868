"""MultiwayPAM written plainly: every exchange is tried, and its loss recomputed from the cells."""

import numpy as np


def loss(tensor, medoids, labels):
    stand_ins = tensor[np.ix_(*(np.array(own)[label] for own, label in zip(medoids, labels, strict=True)))]
    return ((tensor - stand_ins) ** 2).sum()


def build(tensor, clusters):
    medoids, labels = [], []
    for mode, count in enumerate(clusters):
        slices = np.moveaxis(tensor, mode, 0).reshape(tensor.shape[mode], -1)
        distances = np.array([((slices - one) ** 2).sum(1) for one in slices])
        chosen = [int(distances.sum(1).argmin())]
        while len(chosen) < count:
            others = [item for item in range(len(slices)) if item not in chosen]
            chosen.append(max(others, key=lambda item: distances[item, chosen].min()))
        label = distances[:, chosen].argmin(1)
        label[chosen] = range(count)
        medoids.append(chosen)
        labels.append(label)
    return medoids, labels


def reassign(tensor, mode, medoids, labels):
    """Each item joins the medoid whose stand-ins fit it best; a medoid stays in its own cluster."""
    errors = []
    for medoid in medoids[mode]:
        index = [[medoid] if m == mode else np.array(medoids[m])[labels[m]] for m in range(tensor.ndim)]
        others = tuple(m for m in range(tensor.ndim) if m != mode)
        errors.append(((tensor - tensor[np.ix_(*index)]) ** 2).sum(others))
    label = np.argmin(errors, axis=0)
    label[medoids[mode]] = range(len(errors))
    return [label if m == mode else own for m, own in enumerate(labels)]


def every_swap_pam(tensor, clusters):
    medoids, labels = build(tensor, clusters)
    changed = True
    while changed:
        changed = False
        for mode, size in enumerate(tensor.shape):
            own = medoids[mode]
            exchanges = [
                [*own[:k], item, *own[k + 1 :]]
                for item in range(size)
                if item not in own
                for k in range(len(own))
            ]
            best = loss(tensor, medoids, labels), medoids, labels
            for exchange in [own, *exchanges]:
                tried = [exchange if m == mode else kept for m, kept in enumerate(medoids)]
                moved = reassign(tensor, mode, tried, labels)
                if (tried_loss := loss(tensor, tried, moved)) < best[0] - 1e-9:
                    best, changed = (tried_loss, tried, moved), True
            _, medoids, labels = best
    return medoids, labels, np.sqrt(loss(tensor, medoids, labels) / tensor.size)
