"""Training in this process, and plain peft on full prompts to check it against."""

from itertools import permutations

import numpy as np
import torch
from torch.nn import functional

from jurybox import Scorer, load_spec
from jurybox.scorer.adapters import Adapters
from jurybox.scorer.backbone import load_prompter, load_weights
from jurybox.scorer.batches import epoch_groups
from jurybox.scorer.course import Course
from jurybox.scorer.finishing import write_model
from jurybox.scorer.learner import Learner
from jurybox.scorer.team import Team
from jurybox.scorer.training import Trainer
from jurybox.storage import Place
from jurybox.study import load_study


def plan(path, workers=1, study=None, on_gpu=False):
    spec, states = load_spec(path), Place.of(path.parent / "states")
    return Course.plan(spec, study or load_study(spec, "train"), None, states, on_gpu=on_gpu, workers=workers)


def train(course, folder):
    for lesson in course.lessons:
        Trainer(course, lesson).run()
    write_model(course, folder)
    return Scorer.load(folder)


def learner_of(course, team=None):
    """With an adapter whose two halves are both random, so that all of it has gradients."""
    recipe = course.recipe
    model = load_weights(recipe.backbone, None, course.layout)
    torch.manual_seed(0)
    trained = Adapters(model, 4).add("sft")
    for own in trained:
        torch.nn.init.normal_(own, std=0.05)
    prompter = load_prompter(recipe.backbone, course.layout)
    return Learner(model, prompter, course.lessons[0], recipe, team or Team(), course.recompute), trained


def first_groups(course, count):
    sizes = course.recipe.group_people, course.recipe.group_cases
    return epoch_groups(course.lessons[0].training, *sizes, np.random.default_rng(0))[:count]


def plain_gradients(course, stage, groups):
    (learner, trained), lesson, total = learner_of(course), course.lessons[0], 0
    prompter = load_prompter(course.recipe.backbone, course.layout)
    for group in groups:
        examples, logits = [own for hand in group for own in hand], []
        for example in examples:
            case, scored = (
                prompter.cases([lesson.cases[example.case]]),
                {lesson.cases[e.case].text for e in examples},
            )
            (reading,) = prompter.readings(lesson.criterion, lesson.people[example.person], case, scored)
            logits.append(
                learner.model(torch.tensor([reading.tokens + case[0]])).logits[0, -1, prompter.digits]
            )
        targets = torch.tensor([example.target for example in examples])
        if stage == "sft":
            total += functional.cross_entropy(torch.stack(logits), targets.round().long())
            continue
        scores = torch.stack(logits).softmax(1) @ torch.arange(10.0)
        pairs = [(a, b) for a, b in permutations(range(len(examples)), 2) if targets[a] > targets[b]]
        total += sum(-functional.logsigmoid(scores[a] - scores[b]) / len(pairs) for a, b in pairs)
        total += course.recipe.regulariser * (scores - targets).square().mean()
    gradients = list(torch.autograd.grad(total / len(groups), trained))
    assert max(own.abs().max() for own in gradients) > 1e-3
    return gradients
