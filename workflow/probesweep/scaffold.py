"""`probesweep init`: a working folder. Its Snakefile takes the rules from the installed package."""

import re
import shutil
from pathlib import Path

from probesweep.assets import ROOT
from probesweep.errors import ProbesweepError

COPIED = ("Snakefile", "config.yaml", "envs/*", "profiles/*/config.yaml", "resources/studies/*.yaml")


def environment(folder: Path, name: str) -> Path:
    """The working folder's conda environment file. If that lacks a required package, the packaged one is used."""
    own, bundled = (root / "envs" / f"{name}.yaml" for root in (folder, ROOT))

    def packages(path: Path) -> set[str]:
        return set(re.findall(r"- ([\w.-]+)", path.read_text("utf-8"))) if path.exists() else set()

    return own if packages(own) >= packages(bundled) - {"conda-forge"} else bundled


def built_environment(folder: Path, name: str, conda_prefix: Path) -> Path:
    """The conda environment that Snakemake made for the jobs. It keeps a copy of the file beside each one."""
    content = environment(folder, name).read_bytes()
    for copy in sorted(conda_prefix.glob("*.yaml"), key=lambda path: -path.stat().st_mtime):
        if copy.read_bytes() == content and (copy.with_suffix("") / "bin/python").exists():
            return copy.with_suffix("")
    raise ProbesweepError(
        f"{conda_prefix} has no environment for envs/{name}.yaml. Make it with "
        "`snakemake --cores 1 --sdm conda --conda-create-envs-only --forceall`."
    )


def init(folder: Path) -> list[Path]:
    """Returns the files that were there already and differ. None is overwritten."""
    kept = []
    try:
        for source in (path for pattern in COPIED for path in sorted(ROOT.glob(pattern))):
            target = folder / source.relative_to(ROOT)
            target.parent.mkdir(parents=True, exist_ok=True)
            if not target.exists():
                shutil.copyfile(source, target)
            elif target.read_bytes() != source.read_bytes():
                kept.append(target)
        # `--profile slurm` looks in ./slurm, and never in profiles/.
        if not (folder / "slurm").exists():
            (folder / "slurm").symlink_to("profiles/slurm")
    except OSError as error:
        raise ProbesweepError(f"Cannot lay out {folder}: {error.strerror} ({error.filename}).") from error
    return kept
