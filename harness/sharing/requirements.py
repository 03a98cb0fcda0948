"""The versions that a run's results depend on, as a requirements file."""

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from importlib import metadata

from harness.sharing.packing import Packing
from harness.system.digests import imported_packages

_NAME = re.compile(r"[\w.-]+(\[.*?\])?")


def _key(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name.partition("[")[0]).lower()


def recorded_versions(packing: Packing) -> dict[str, str]:
    """Those that trained the fits, where they differ from those of the last run."""
    run = packing.run
    fit = run.first_result(n for setting in run.manifest.settings for n in setting.fit_ids)
    trained = json.loads(fit.values["recipe"])["versions"] if fit else {}
    return run.manifest.provenance["versions"] | trained


def requirements(packing: Packing) -> str:
    """A library that the run did not record has the version that is installed now."""
    versions = recorded_versions(packing)
    del versions["python"]
    names = {_key(name): name for name in (*versions, *_own_needs(packing), *_harness_needs())}
    lines = []
    for key, name in sorted(names.items()):
        with suppress(metadata.PackageNotFoundError):
            version = versions.get(key) or metadata.version(key)
            lines.append(f"{name}=={version.partition('+')[0]}\n")  # as 2.13.0, of 2.13.0+cpu
    return "".join(lines)


def _harness_needs() -> Iterable[str]:
    needs = (need for need in metadata.requires("recharness") or () if "extra ==" not in need)
    return [found[0] for found in map(_NAME.match, needs) if found]


def _own_needs(packing: Packing) -> Iterable[str]:
    """What the own code imports, what the models declare, and any installed own model."""
    packages = {model.__module__.partition(".")[0] for model in packing.models.values()}
    for name, content in packing.files.items():
        packages |= imported_packages(content, name) if name.endswith(".py") else set()
    providers = metadata.packages_distributions()
    declared = [name for model in packing.models.values() for name in model.libraries]
    return [*declared, *(name for package in packages for name in providers.get(package, ()))]
