"""One zip file from which someone who has the data can run a sweep again."""

import io
import json
import logging
import tempfile
import zipfile
from pathlib import Path

from harness.errors import InputError
from harness.reports.build import build_report
from harness.reports.plain_formats import csv
from harness.sharing.opening import OpenRun
from harness.sharing.packing import Packing, moved
from harness.sharing.requirements import recorded_versions, requirements
from harness.sharing.scrubbing import ScrubbedRun
from harness.store.candidates import tabulate_candidates
from harness.store.history import sweep_text
from harness.store.table import tabulate
from harness.system.atomic import write_atomically

_TEXTS = (".py", ".yaml", ".json", ".md", ".csv", ".tex")
_README = """\
# {name}

This is an experiment made with recharness {recharness}. It has all that is needed to run it again,
apart from the data.

| Path | What it holds |
|---|---|
| `sweep.yaml` | The experiment: its data sets, protocol, models and seed |
| `requirements.txt` | The versions of recharness and of the libraries |
| `results/results.csv`, `.parquet` | A row for each model, data set and repeat |
| `results/report/` | `report.pdf`, and its tables and figures |
| `results/manifest.json` | Every resolved setting, and the machine |
{more}
## The data

{data}

## Running it again

The run used Python {python}. Install recharness {recharness} from its wheel or its source.
Then, in this folder:

```
pip install -r requirements.txt
python -m harness.run sweep.yaml --out rerun
```

A data set that the sweep gives only by name is downloaded, or read from `--data-dir DIR`. The data
are the same if `rerun/manifest.json` has the fingerprints above. The new figures are in
`rerun/results.parquet` and `rerun/report/report.pdf`. Splits and seeds are the same everywhere.
Another processor or a GPU rounds differently, which can move a trained model's figures a little.
"""


def write_artefact(run: OpenRun, target: Path) -> None:
    if run.manifest.format_version < 2:
        raise InputError("An artefact needs what runs record since format 2. Run the sweep again.")
    if target.is_dir() or (target.exists() and not zipfile.is_zipfile(target)):
        raise InputError(f"{target} exists, and is no zip file. Give --artefact another name.")
    packing = Packing(run)
    with tempfile.TemporaryDirectory() as scratch:
        scrubbed = ScrubbedRun(packing, Path(scratch))
        _check(packing.files, scrubbed)
        files = {
            "README.md": _readme(packing).encode(),
            "requirements.txt": requirements(packing).encode(),
            "sweep.yaml": sweep_text(packing.sweep, None).encode(),
            **{f"results/{name}": content for name, content in _results(scrubbed).items()},
        }
    _check(files, scrubbed)
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as zipped:
        for name, content in (files | packing.files).items():
            member = zipfile.ZipInfo(name)  # with no date, so that one run gives one file
            member.external_attr = 0o100644 << 16
            zipped.writestr(member, content, zipfile.ZIP_DEFLATED)
    write_atomically(target, archive.getvalue())
    if any(name.startswith("lists/") for name in packing.files):
        logging.getLogger("harness").info("Its lists/ has other tools' lists, with users' ids.")


def _check(files: dict[str, bytes], scrubbed: ScrubbedRun) -> None:
    for name, content in files.items():
        if name.endswith(_TEXTS) and not name.startswith("lists/"):
            scrubbed.check_text(name, content)


def _results(run: ScrubbedRun) -> dict[str, bytes]:
    manifest = run.read_manifest()
    rows, ids = run.read_rows(manifest), {n for s in manifest.settings for n in s.fit_ids}
    if missing := len(ids - rows.keys()):
        raise InputError(
            f"{missing:,} of the {len(ids):,} fits have not ended. Finish the run first."
        )
    results = tabulate(manifest, rows)
    record = moved(manifest.model_dump(mode="json"), run.packing.moves)
    files = {
        "results.parquet": results.to_parquet(index=False),
        "results.csv": csv(results).encode(),
        "manifest.json": json.dumps(record, indent=1, ensure_ascii=False).encode(),
    }
    if manifest.search:
        files["candidates.parquet"] = tabulate_candidates(run, manifest).to_parquet(index=False)
    made = filter(Path.is_file, sorted(build_report(run).parent.rglob("[!.]*")))
    return files | {path.relative_to(run.path).as_posix(): path.read_bytes() for path in made}


def _readme(packing: Packing) -> str:
    def listed(names: list[str]) -> str:
        return ", ".join(f"`{name}`" for name in dict.fromkeys(names))

    data = []
    for record in packing.run.manifest.datasets:
        places = packing.needed.get(record.name)
        data.append(
            f"- `{record.name}` has {record.users:,} users, {record.items:,} items and "
            f"{record.interactions:,} interactions, and the fingerprint `{record.fingerprint}`. "
            + (f"Put {listed(places)} in this folder." if places else record.credit)
        )
    if others := packing.needed.get(""):
        data.append(f"- The models' parameters also name {listed(others)}.")
    more = []
    if sources := [name for name in packing.files if not name.startswith("lists/")]:
        more.append(f"| {listed(sources)} | The source of its own models and metrics |\n")
    if len(sources) < len(packing.files):
        more.append("| `lists/` | Other tools' recommendations, which the sweep scores |\n")
    versions = recorded_versions(packing)
    return _README.format(
        name=packing.sweep.name,
        python=versions["python"],
        recharness=versions["recharness"],
        more="".join(more),
        data="\n".join(data),
    )
