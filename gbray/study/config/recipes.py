"""What a study tries when it builds an ensemble: gbray's recipes for the task, or the user's arms and search."""

from collections.abc import Callable
from dataclasses import replace

from gbray.core.errors import InputError
from gbray.study.config.document import merge, nest
from gbray.study.config.spec import Study
from gbray.study.planning.proposals import Proposer
from gbray.tasks.trainer import Recipe

_SECONDS_WITHOUT_A_LIMIT = 600
_GPU_SPEED = 20


def list_recipes(study: Study, has_gpus: Callable[[], bool]) -> list[Recipe]:
    """In the order to try them, each with all its parameters. Empty for a study that compares arms."""
    if not study.tries_all_recipes:
        defaults = [replace(one, folds=one.default_folds) for one in study.trainer.recipes if one.default_folds]
        return _with_params(study, defaults) if study.takes_default_recipes else []
    if study.has_own_recipes:
        return _own_recipes(study)
    seconds = (study.time_limit or _SECONDS_WITHOUT_A_LIMIT) * (_GPU_SPEED if has_gpus() else 1)
    recipes = _with_params(study, [one for one in study.trainer.recipes if one.least_seconds <= seconds])
    return [recipe for recipe in recipes if _is_possible(study, recipe)]


def as_arms(study: Study, recipes: list[Recipe]) -> Study:
    """The same study, with an arm for each recipe."""
    arms = {recipe.name: recipe.params for recipe in recipes}
    return study.model_copy(update={"arms": arms, "search": {}}) if recipes else study


def _with_params(study: Study, recipes: list[Recipe]) -> list[Recipe]:
    return [replace(recipe, params=merge(recipe.params, study.params)) for recipe in recipes]


def _is_possible(study: Study, recipe: Recipe) -> bool:
    """The user's parameters may rule one out, as synthetic images do a frozen backbone."""
    try:
        as_arms(study, [recipe]).params_of(recipe.name, {})
    except InputError:
        return False
    return True


def _own_recipes(study: Study) -> list[Recipe]:
    """The arms take turns. A search is drawn at random beforehand, as no trial is sure to finish."""
    numbered = []
    for arm, changes in study.arms.items():
        space = study.space(arm)
        drawn = Proposer(space, study.seeds[0], study.trials).propose(study.trials, []) if space else [{}]
        for trial, searched in enumerate(drawn):
            params = changes
            for name, value in searched.items():
                params = merge(params, nest(name, value))
            numbered.append((trial, Recipe(f"{arm}-{trial}" if space else arm, params)))
    return [recipe for _, recipe in sorted(numbered, key=lambda pair: pair[0])]
