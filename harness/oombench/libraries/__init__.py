"""What oombench knows of each library, a file for each. A file's `LIBRARIES` are found without being listed."""

import importlib
import pkgutil

from oombench.libraries.library import Framework, Library, Recipe

_MODULES = [importlib.import_module(f"{__name__}.{each.name}") for each in pkgutil.iter_modules(__path__)]

KNOWN: dict[str, Library] = {each.package: each for module in _MODULES for each in getattr(module, "LIBRARIES", ())}
RECIPES: dict[str, Recipe] = {name: recipe for each in KNOWN.values() for name, recipe in each.recipes.items()}
FRAMEWORKS: dict[str, Framework] = {
    name: each.framework
    for each in sorted(KNOWN.values(), key=lambda each: each.shown)
    for name in each.recipes
    if each.framework
}
"""By their recipes."""
BY_RECIPE: dict[str, Library] = {name: each for each in KNOWN.values() for name in each.recipes}
LOADERS = tuple(name for name, each in KNOWN.items() if each.is_loader)
DECISIVE = tuple(name for name, each in KNOWN.items() if each.decides_memory)
