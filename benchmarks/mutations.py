"""Plants the bugs of mutations.toml one at a time in a copy of the package, and says which check catches each."""

import compileall
import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path
from py_compile import PycInvalidationMode
from tempfile import TemporaryDirectory
from typing import Any

import click

from benchmarks.markdown import table
from validation.live import DISAGREES

ROOT = Path(__file__).parents[1]
SHARE_TO_CATCH = {"regress": 1.0, "validate": 0.9}
SECONDS = 600
ESCAPES = "ESCAPES"


def verdict(check: str, folder: Path) -> str:
    """What one check makes of the code in `folder`. Only a study that it runs can crash or hang, and both are seen."""
    arguments = {
        "regress": ["ace_py", "regress", str(ROOT / "benchmarks/baseline.json"), "--exact"],
        "validate": ["validation.live", "agreed"],
    }[check]
    # Without this, a planted file of the same size and second as the last could run from the last one's bytecode.
    environment = os.environ | {"PYTHONPATH": str(folder), "PYTHONDONTWRITEBYTECODE": "1"}
    try:
        command = [sys.executable, "-m", *arguments]
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=SECONDS)
    except subprocess.TimeoutExpired:
        return "hangs"
    if done.returncode == 0:
        return ESCAPES
    if check == "validate" and done.returncode == DISAGREES:
        return done.stdout.strip()
    if check == "regress" and done.returncode == 1 and "Traceback" not in done.stderr:
        return "fails"
    return f"stops: {done.stderr.strip().splitlines()[-1][:80]}"


def tried(mutation: dict[str, Any], checks: list[str], folder: Path) -> dict[str, str]:
    file = folder / mutation["file"]
    file.write_text(file.read_text().replace(mutation["old"], mutation["new"]))
    found = {check: verdict(check, folder) for check in checks if mutation["live"] or check == "regress"}
    shutil.copy2(ROOT / mutation["file"], file)
    return found


@click.command()
@click.argument("names", nargs=-1)
@click.option("--check", type=click.Choice(list(SHARE_TO_CATCH)), help="Run only this one of the two checks.")
@click.option("--file", type=click.File("rb"), default=ROOT / "benchmarks/mutations.toml", help="The list of bugs.")
def main(names: tuple[str, ...], check: str | None, file: Any) -> None:
    """Tries the bugs with these NAMES, or all. Exits with status 1 if a check catches too few."""
    mutations, checks = tomllib.load(file)["mutation"], [check] if check else list(SHARE_TO_CATCH)
    if unknown := set(names) - {mutation["name"] for mutation in mutations}:
        raise click.UsageError(f"No bug is called {', '.join(map(repr, sorted(unknown)))}.")
    mutations = [mutation for mutation in mutations if not names or mutation["name"] in names]
    if stale := [each["name"] for each in mutations if (ROOT / each["file"]).read_text().count(each["old"]) != 1]:
        raise click.UsageError(
            f"The old text must occur exactly once in its file, and does not for: {'; '.join(stale)}."
        )
    results = {}
    with TemporaryDirectory() as temporary:
        folder = Path(temporary)
        for part in ("ace_py", "r_reference", "validation"):
            shutil.copytree(ROOT / part, folder / part)
        # Bytecode that goes by the source's hash spares each check the compiling of all but the planted file.
        compileall.compile_dir(folder, force=True, quiet=1, invalidation_mode=PycInvalidationMode.CHECKED_HASH)
        for each in checks:
            if (found := verdict(each, folder)) != ESCAPES:
                raise click.UsageError(f"With no bug planted, {each} does not pass: {found}")
        for mutation in mutations:
            results[mutation["name"]] = tried(mutation, checks, folder)
            click.echo(f"{mutation['name']}: {results[mutation['name']]}", err=True)
    click.echo(
        table(["Bug", *checks], [[name, *(own.get(each, "") for each in checks)] for name, own in results.items()])
    )
    passes = True
    for each in checks:
        own = {name: found[each] for name, found in results.items() if each in found}
        escaped = [name for name in own if own[name] == ESCAPES]
        click.echo(f"\n{each} caught {len(own) - len(escaped)} of {len(own)}. Escaped: {'; '.join(escaped) or 'none'}.")
        passes &= len(own) - len(escaped) >= SHARE_TO_CATCH[each] * len(own)
    sys.exit(0 if passes else 1)


if __name__ == "__main__":
    main()
