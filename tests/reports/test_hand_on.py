"""The flow diagram, the blinded report, and the report of a study that changed course."""

import re

import pytest
from matplotlib.figure import Figure

import ace_py as ace
from ace_py import plots
from tests.reports.test_page import pictures, words
from tests.study.test_corrections import cli
from tests.study.test_course import platform


def boxes(study, **options):
    ax = plots.consort(study, Figure().subplots(), **options)
    return [
        {name: int(count) for name, count in re.findall(r"(.+) \(n = (\d+)\)", text.get_text())} for text in ax.texts
    ]


@pytest.fixture
def trial(tmp_path):
    """Of 30 units, 12 are randomised: 8 have outcomes. Four are withdrawn or excluded, and so is one of the pool."""
    design = ace.Design("pool", arms=["sugar", "statin"], method="random")
    study = ace.Study(design, pool={"id": range(30), "age": range(40, 100, 2)}, seed=2, path=tmp_path / "trial.ace")
    batch = study.ask(12)
    study.tell(batch[:8].assign(outcome=[1, 2, 3, 4, 5, 6, 7, 80]))
    study.withdraw([batch.id[0], batch.id[8], min(set(study.ids) - set(batch.id))], "stopped statin")
    study.exclude([batch.id[7], batch.id[9]], "ineligible")
    return study


def test_the_flow_diagram_accounts_for_every_unit(trial):
    assert boxes(trial, blind=True) == [
        {"In the pool": 30},
        {"Not enrolled": 18, "Still available": 17, "Withdrawn or excluded": 1},
        {"Randomised": 12},
        {"Allocated": 12},
        {"Awaited": 2, "Withdrawn": 2, "with an outcome": 1},
        {"Analysed": 7, "No outcome": 3, "Excluded": 2},
    ]
    by_arm = trial.data().groupby("arm", observed=False).analysed
    assert [box["Allocated"] for box in boxes(trial)[3:5]] == by_arm.size().tolist()
    assert [box["Analysed"] for box in boxes(trial)[7:]] == by_arm.sum().tolist()


def test_a_blind_report_pools_the_arms_and_names_none(trial):
    cli("report", trial.path, "--blind")
    page = trial.path.with_name("trial-blind.html")
    everything = page.read_text() + " ".join(text for picture in pictures(page) for text in picture.itertext())
    assert not re.search("sugar|statin|interval", everything)
    assert "outcome 4.00 (2.16), n = 7" in words(page, "outcomes")
    with pytest.raises(ace.AceError, match="lists no units"):
        ace.report(trial, blind=True, individuals=True)


def test_the_report_of_a_platform_trial_tells_its_course(tmp_path):
    study = platform(method="random")[0]
    study.exclude(0, "ineligible")
    study.amend(1, covariates={"x": 0.25}, reason="typo")
    study.add_arm("e")
    page = ace.report(study, tmp_path / "report.html", individuals=True)
    assert re.search("arm c was closed on .* arm d was added on .* Each comparison used only", words(page, "methods"))
    assert re.search("All 90 89 0 0 1 .* Excluded on .* Corrected x from", words(page, "drop-outs"))
    shown = re.search(r"d - a (\S+)", words(page, "estimate-model"))
    assert float(shown[1]) == pytest.approx(study.estimate("d - a").value, abs=0.01)
    assert "nan" not in words(page).split()
