"""What oombench knows of each library, a file for each. A file's `LIBRARIES` are found without being listed."""

import importlib
import pkgutil

from oombench.libraries.library import Framework, Library, Recipe

_MODULES = [importlib.import_module(f"{__name__}.{each.name}") for each in pkgutil.iter_modules(__path__)]

KNOWN: dict[str, Library] = {each.package: each for module in _MODULES for each in getattr(module, "LIBRARIES", ())}
BY_RECIPE: dict[str, Library] = {name: each for each in KNOWN.values() for name in each.recipes}
RECIPES: dict[str, Recipe] = {name: each.recipes[name] for name, each in BY_RECIPE.items()}
_IN_ORDER = sorted(BY_RECIPE.items(), key=lambda pair: pair[1].shown)
FRAMEWORKS: dict[str, Framework] = {recipe: each.framework for recipe, each in _IN_ORDER if each.framework}
LOADERS = tuple(name for name, each in KNOWN.items() if each.is_loader)
DECISIVE = tuple(name for name, each in KNOWN.items() if each.decides_memory)
