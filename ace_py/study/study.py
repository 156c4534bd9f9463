"""`Study`: the public face of a live study, with data frames in and out."""

import os
import secrets
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import reduce
from pathlib import Path
from typing import TYPE_CHECKING, Any, Concatenate, NoReturn, ParamSpec, TypeVar

from ace_py import checks
from ace_py.allocation.engine import Engine
from ace_py.design.arms import with_new_arm
from ace_py.design.design import Design
from ace_py.errors import AceError
from ace_py.estimators.registry import AnyEstimator, estimator_named
from ace_py.gp.linalg import Floats
from ace_py.inference.best_arm import ArmBeliefs, arm_beliefs
from ace_py.inference.effects import Effect
from ace_py.inference.looks import Interim
from ace_py.inference.randomisation import RandomisationTest
from ace_py.progress import working
from ace_py.study import commands, corrections, course, estimates, numbers, queries, summary
from ace_py.study.commands import Receipt
from ace_py.study.events import State, author
from ace_py.study.execution import Executed, Goal, alone, execute
from ace_py.study.history import HistoryReceipt, add_history
from ace_py.study.intake import extend_pool
from ace_py.study.journal import FileJournal, Journal, already_exists, dump_entries, load_entries
from ace_py.study.status import Status, status
from ace_py.study.verify import Verification, verify
from ace_py.tables.cells import as_integers
from ace_py.tables.schema import Schema
from ace_py.tables.table import Table, as_table, is_table
from ace_py.wording import function

if TYPE_CHECKING:
    from pandas import DataFrame


TableLike = Any
"""A data frame from pandas or polars, a dictionary of columns, or what `read_table` gives."""
P = ParamSpec("P")
Result = TypeVar("Result")
Real = Sequence[float] | float | None


class Study:
    """A study in memory or, given a `path`, in one file that several processes may share.

    Each call happens wholly or not at all. A table is a data frame, a dictionary of columns, or `read_table`'s result.

    Parameters
    ----------
    design
        How the study chooses, assigns and estimates.
    pool
        A table of the units to choose among, where the scenario chooses.
    population
        A table of the units that the estimate is about. By default, the pool or the arrivals.
    seed
        Fixes every random draw, so that whoever knows it can foresee the arms. Without one, the study takes each draw
        from the operating system as it is made.
    path
        A new file to hold the study.
    categorical
        Covariates whose categories look like numbers.
    real
        Confirms numbers that look like codes for a missing value, such as 999. Every call that takes values has this
        argument.

    Examples
    --------
    >>> people = pd.DataFrame({"id": range(60), "age": range(20, 80)})
    >>> study = ace.Study(ace.Design("pool"), pool=people, seed=1)
    >>> batch, noise = study.ask(20), np.random.default_rng(1).normal(0, 0.3, 20)
    >>> receipt = study.tell(batch.assign(outcome=2 + batch.id / 10 + 2 * (batch.arm == "treatment") + noise))
    """

    design: Design
    """With any arms that have been added."""
    _first_design: Design
    _journal: Journal
    _state: State | None
    _lock: "threading.RLock"

    def __init__(
        self,
        design: Design,
        *,
        pool: TableLike = None,
        population: TableLike = None,
        seed: int | None = None,
        path: str | os.PathLike[str] | None = None,
        categorical: Sequence[str] = (),
        real: Real = None,
    ) -> None:
        if not isinstance(design, Design):
            kind = type(design).__name__
            raise AceError(f"A study starts from an ace.Design, not a {kind}. {function('Study.open')} reads a file.")
        if path is not None and os.path.lexists(checks.file_name(path)):
            raise already_exists(path)
        if design.chooses and pool is None:
            raise AceError(f"The {design.scenario!r} scenario chooses among units, so it needs a pool.")
        if design.interims and population is not None:
            raise AceError("Planned looks are about the enrolled units, so give interims or a population, not both.")
        if design.primary_analysis:
            chosen = estimator_named(None, design)
            if reason := chosen.unavailable(design):
                raise AceError(f"{reason} So it cannot be the primary analysis's estimator.")
            if population is not None and chosen.about_enrolled:
                raise AceError(f"The estimator {chosen.name!r} is about the enrolled units, so give no population.")
        if not design.chooses and pool is not None:
            raise AceError(f"The {design.scenario!r} scenario takes units as they arrive, so it has no pool.")
        concealed = seed is None
        seed = secrets.randbits(128) if seed is None else checks.whole_number(seed, "seed", 0)
        declared = checks.names("categorical", [categorical] if isinstance(categorical, str) else categorical)
        if design.covariates is not None:
            Schema.named(design.covariates, declared)  # Refused now, and not while the first arrival waits.
        journal = Journal()
        created = {"design": design.settings(), "seed": hex(seed), "concealed": concealed, "categorical": declared}
        journal.append("create", created | {"by": author()})
        self._attach(journal, design)
        self.run(commands.begin, self._units(pool, real, "the pool"), self._units(population, real, "the population"))
        if path is not None:
            assert self._state is not None
            with working("Writing the study"):
                self._journal = self._state.journal = FileJournal.create(path, journal.entries)

    @classmethod
    def open(
        cls,
        path: str | os.PathLike[str],
        *,
        method: Any = None,
        propensity: Any = None,
        model: Any = None,
        outcome_type: Any = None,
        estimand: Any = None,
    ) -> "Study":
        """The study in the file at `path`.

        A file never holds code, so pass any plug-in `method`, `propensity`, `model`, `outcome_type` or `estimand`.

        Returns
        -------
        Study
            A handle on that file.

        Examples
        --------
        >>> stored = ace.Study(study.design, pool=people, path="trial.ace")
        >>> ace.Study.open("trial.ace").entries == stored.entries
        True
        """
        return cls._restore(
            FileJournal(checks.file_name(path)),
            method=method,
            propensity=propensity,
            model=model,
            outcome_type=outcome_type,
            estimand=estimand,
        )

    @classmethod
    def load(
        cls,
        text: str,
        *,
        method: Any = None,
        propensity: Any = None,
        model: Any = None,
        outcome_type: Any = None,
        estimand: Any = None,
    ) -> "Study":
        """A study in memory, from the `text` that `dump` gave.

        Pass any plug-in `method`, `propensity`, `model`, `outcome_type` or `estimand` again.

        Returns
        -------
        Study
            An independent copy.

        Examples
        --------
        >>> ace.Study.load(study.dump())
        <Study 'pool' in memory>
        """
        if not isinstance(text, str):
            raise AceError(f"Give the text that {function('Study.dump')} gave, not a {type(text).__name__}.")
        journal = Journal()
        with working("Reading the journal"):
            journal.receive(load_entries(text), "The text")
        return cls._restore(
            journal, method=method, propensity=propensity, model=model, outcome_type=outcome_type, estimand=estimand
        )

    def ask(
        self,
        n: int | None = None,
        *,
        arrivals: TableLike = None,
        key: str | None = None,
        real: Real = None,
        confirm: bool = False,
    ) -> "DataFrame":
        """Choose `n` units (one by default), or assign the `arrivals`: id, arm, and the probability of that arm.

        A `key` names the call. If the call is repeated with it, the same units come back and nobody new is enrolled.
        Once a planned look has ended the study, more units are refused unless you `confirm` them.

        Returns
        -------
        DataFrame
            A row for each assignment.

        Examples
        --------
        >>> list(study.ask(5).columns)
        ['id', 'arm', 'probability']
        """
        if is_table(n):
            raise AceError(f"n is a number of units. To assign a table, use {function('ask')}(arrivals=table).")
        table = self._units(arrivals, real, "the arrivals")
        columns = self.run(commands.ask, n, table, key, confirm)
        # A bandit that numbers its own units was given no ids, and must not read its whole journal to learn that.
        return self._about(table, columns) if self.design.chooses or table is not None else _frame(columns)

    def tell(self, outcomes: TableLike, *, real: Real = None) -> Receipt:
        """Record a table of `outcomes`: id, outcome, and arm where it is observed. An empty outcome stays pending.

        Returns
        -------
        Receipt
            What was recorded.

        Examples
        --------
        >>> receipt = study.tell(study.ask(2).assign(outcome=[4.1, 5.3]))
        """
        return self.run(commands.tell, self._table(outcomes, "the results", real))

    def execute(
        self,
        function: Callable[[dict[str, Any], str], Any] | Sequence[str | os.PathLike[str]],
        runs: int | None = None,
        *,
        width: float | None = None,
        confidence: float | None = None,
        jobs: int | None = None,
        timeout: float | None = None,
        retry: bool = False,
        client: Any = None,
        progress: bool = True,
    ) -> Executed:
        """Run the whole loop: choose each run, make it, and store its result. Pending runs come first, so it resumes.

        Parameters
        ----------
        function : callable or list of str
            `function(unit, arm)` gets a dictionary of the id and covariates, and returns the outcome, or a dictionary
            of the outcome's columns. A list is a command, such as `["./bench", "{arm}", "{size}"]`, whose last line
            of output is read. An error, or a result that is no outcome, is logged as a failed run.
        runs : int, optional
            Stop when the study has this many runs in all, earlier and failed ones included. By default, its budget.
        width : float, optional
            Stop when every contrast's interval is this narrow at two looks in a row.
        confidence : float, optional
            With the method "best-arm", stop when the leader has this chance of being within the tolerance of the best.
        jobs : int, optional
            How many runs are made at once. By default one, or one for each thread of the `client`.
        timeout : float, optional
            The seconds after which a run is killed, and fails.
        retry : bool
            Whether to make the failed runs again.
        client : distributed.Client, optional
            A Dask cluster on which to make the runs.
        progress : bool
            Whether to show a bar.

        Returns
        -------
        Executed
            Why it `stopped`, with the `estimates` and the `failures`.

        Examples
        --------
        >>> study.execute(lambda unit, arm: unit["age"] / 10 + 2 * (arm == "treatment"), runs=24).stopped
        'runs'
        """
        goal = Goal.of(self.design, runs, width, confidence)
        with alone(self._executing, self.path):
            return execute(self, function, goal, jobs, timeout, retry, client, progress)

    def add(self, units: TableLike, *, real: Real = None) -> Receipt:
        """Record `units` run outside the design: id, arm, outcome, and covariates unless they are in the pool.

        Returns
        -------
        Receipt
            What was recorded.

        Examples
        --------
        >>> receipt = study.add({"id": [100], "age": [45], "arm": ["control"], "outcome": [4.4]})
        """
        return self.run(commands.add, self._table(units, "the added units", real))

    def add_history(self, history: TableLike, *, real: Real = None) -> HistoryReceipt:
        """Learn from a `history` of earlier units how outcomes depend on covariates. It never teaches the effect.

        The table has the outcome, some or all of the covariates, and optionally each unit's arm.

        Returns
        -------
        HistoryReceipt
            What the history taught.

        Examples
        --------
        >>> fresh = ace.Study(study.design, pool=people)
        >>> receipt = fresh.add_history(people.assign(outcome=np.log(people.age)))
        """
        return self.run(add_history, self._table(history, "the history", real))

    def withdraw(self, ids: Any, reason: str = "") -> int:
        """Stop offering and awaiting the units with these `ids`, for a `reason`.

        Their outcomes still count, even those that come later.

        Returns
        -------
        int
            How many left.

        Examples
        --------
        >>> study.withdraw(study.ask(1).id, "Moved away")
        1
        """
        return self.run(corrections.withdraw, ids, reason)

    def fail(self, id: Any, arm: str | None = None, message: str = "") -> None:
        """Log that the run of this `id` under this `arm` gave no outcome, with a `message`.

        It is no longer awaited, and is not offered again. If it is made again and succeeds, `tell` its outcome.

        Examples
        --------
        >>> run = study.ask(1).iloc[0]
        >>> study.fail(run.id, run.arm, "The plate was dropped.")
        """
        self.run(corrections.fail, id, arm, message)

    def discontinue(self, ids: Any, reason: str = "") -> int:
        """Record that the units with these `ids` stopped their treatment, for a `reason`.

        They stay in follow-up, so their outcomes are still awaited, and count under the arms that they were assigned.

        Returns
        -------
        int
            How many stopped.

        Examples
        --------
        >>> study.discontinue(study.ask(1).id, "Side effects")
        1
        """
        return self.run(corrections.discontinue, ids, reason)

    def exclude(self, ids: Any, reason: str = "") -> int:
        """Take the units with these `ids` out of the analysis. The `reason` is required, and an empty one is refused.

        Returns
        -------
        int
            How many were taken out.

        Examples
        --------
        >>> study.exclude(batch.id[:2], "Ineligible")
        2
        """
        return self.run(corrections.exclude, ids, reason)

    def reinstate(self, ids: Any, reason: str = "") -> int:
        """Undo the withdrawal or exclusion of the units with these `ids`, for a `reason`.

        For a unit with neither, it undoes a discontinuation.

        Returns
        -------
        int
            How many came back.

        Examples
        --------
        >>> study.exclude(batch.id[:2], "Ineligible"), study.reinstate(batch.id[:1], "Eligible after all")
        (2, 1)
        """
        return self.run(corrections.reinstate, ids, reason)

    def amend(
        self,
        id: Any,
        outcome: Any = None,
        reason: str = "",
        *,
        arm: Any = None,
        covariates: Mapping[str, Any] | None = None,
        real: Real = None,
    ) -> None:
        """Correct the `outcome`, `covariates` or an observed `arm` of the unit with this `id`, for a `reason`.

        To correct an event, an exposure or a secondary outcome, give `outcome` as {column: value}.

        Examples
        --------
        >>> study.amend(batch.id[0], 4.2, "Mistyped")
        """
        self.run(corrections.amend, id, outcome, arm, covariates, reason, real)

    def close_arm(self, arm: str, reason: str = "") -> None:
        """Give this `arm` to nobody more, for a `reason`. Its units' outcomes can still be told.

        Examples
        --------
        >>> study.add_arm("high dose", "Amendment 2")
        >>> study.close_arm("treatment", "Amendment 2")
        """
        self.run(course.close_arm, arm, reason)

    def add_arm(self, arm: str, reason: str = "", *, cost: float | None = None, ratio: float | None = None) -> None:
        """Open a new `arm`, for a `reason`.

        It needs a `cost` if the others have one. If their sizes differ, `ratio` is its own over the first arm's.

        Examples
        --------
        >>> study.add_arm("high dose", "Amendment 2")
        """
        self.run(course.add_arm, arm, reason, cost, ratio)

    def close(self, reason: str = "", *, confirm: bool = False) -> None:
        """Lock the study for good, for a `reason`. It can still be read and analysed.

        While outcomes are awaited, this is refused unless you `confirm` that they are to be given up.

        Examples
        --------
        >>> study.close("Recruitment has ended")
        """
        self.run(course.close, reason, confirm)

    def extend_pool(self, units: TableLike, *, real: Real = None) -> int:
        """Add a table of `units` to the pool.

        Returns
        -------
        int
            How many were new.

        Examples
        --------
        >>> study.extend_pool({"id": [100, 101], "age": [45, 52]})
        2
        """
        return self.run(extend_pool, self._table(units, "the new units", real))

    def estimate(
        self,
        contrast: Any = None,
        level: float | None = None,
        estimator: AnyEstimator = None,
        *,
        scale: str | None = None,
        outcome: str | None = None,
        among: str | None = None,
        confirm: bool = False,
        **settings: NoReturn,
    ) -> Effect:
        """One effect. By default it is the design's primary analysis, with its `level`, `estimator` and `scale`.

        With more than two arms, name the `contrast`: "b - a", or ("b", "a"). The `estimator` is "model", "aipw",
        "sequence", "difference", "ancova" or your own. The `scale` is "difference", "ratio", "odds-ratio" for a binary
        or ordinal outcome, or "hazard-ratio" or "survival" for a time to an event. `outcome` names a secondary outcome.
        With `among="compliers"` and the design's `received`, it is the effect in the units that take the treatment if
        and only if they are assigned to it, by "ancova" or "difference". If most controls took it, `confirm` that.
        The design's `settings`, such as its estimand, cannot be changed here.

        Returns
        -------
        Effect
            The estimate and its interval.

        Examples
        --------
        >>> round(study.estimate().value)
        2
        """
        self._refuse_settings(settings)
        return self.read(estimates.estimate, contrast, level, estimator, scale, outcome, among, confirm)

    def estimates(
        self,
        level: float | None = None,
        estimator: AnyEstimator = None,
        *,
        scale: str | None = None,
        by: str | None = None,
        outcome: str | None = None,
        **settings: NoReturn,
    ) -> "DataFrame":
        """Every contrast at this `level`: by the default and then the others that apply, or by one `estimator`.

        `scale` is as in `estimate`. With `by`, the name of a covariate, there is a row for each of its subgroups,
        and a test that their effects differ. Unless one of these or an `outcome` is named, the secondary outcomes
        follow the primary one, with Holm's adjustment. The design's `settings` cannot be changed here.

        Returns
        -------
        DataFrame
            A row for each effect, with the fields of `Effect`.

        Examples
        --------
        >>> table = study.estimates(level=0.9)[["estimator", "value", "lower", "upper"]]
        """
        self._refuse_settings(settings)
        return _frame_of(self.read(estimates.all_effects, level, estimator, scale, by, outcome))

    def _refuse_settings(self, given: Iterable[str]) -> None:
        for name in given:
            if name not in self.design.values:
                raise TypeError(f"An estimate takes no keyword argument {name!r}.")
            raise AceError(
                f"{name} is a setting of the design, since it steers the study. Give it to Design(...). To analyse "
                "these units under another design, make a study with it and add this one's data()."
            )

    def interim(self, *, confirm: bool = False) -> Interim:
        """Take and log a planned look, or the final one. It decides "continue", "efficacy", "futility" or "harm".

        Unless you `confirm` it, an unplanned look is refused, and so is a decisive one while outcomes seem untold.

        Returns
        -------
        Interim
            The decision, with its statistic and bounds.

        Examples
        --------
        >>> trial = ace.Study(ace.Design("pool", budget=40, interims=[0.5], better="higher"), pool=people, seed=1)
        >>> receipt = trial.tell(trial.ask(20).assign(outcome=noise))
        >>> trial.interim().look
        1
        """
        return self.run(course.interim, confirm)

    def arm_values(self, level: float | None = None) -> "DataFrame":
        """The mean outcome had everyone been given each arm, from the logged probabilities, at this `level`.

        Returns
        -------
        DataFrame
            A row for each arm, with the fields of `Effect`.

        Examples
        --------
        >>> len(study.arm_values())
        2
        """
        return _frame_of(self.read(queries.arm_values, level))

    def ranking(self, level: float | None = None) -> "DataFrame":
        """The open arms of a paired study, best first. The figures allow for the picking of a winner.

        Parameters
        ----------
        level : float, optional
            Of the intervals. By default the design's, which is 0.95 unless it says otherwise.

        Returns
        -------
        DataFrame
            Each `arm`; its `mean` over the pool, from `lower` to `upper`; `chance_best`, the chance that it is within
            the design's tolerance of the best; its `runs` with outcomes; and its `gain` over the design's first arm,
            from `gain_lower` to `gain_upper`, which is positive where it is better.

        Examples
        --------
        >>> race = ace.Study(ace.Design("paired", arms=["a", "b", "c"], better="lower"), pool=people, seed=1)
        >>> done = race.execute(lambda unit, arm: np.log(unit["age"]) * " bca".index(arm), runs=30)
        >>> list(race.ranking().arm)
        ['b', 'c', 'a']
        """
        return _frame(self.read(queries.ranking, level))

    def arm_beliefs(self, level: float | None = None) -> ArmBeliefs:
        """A bandit's belief about each arm: its mean, interval at this `level`, density and chance of being best.

        Returns
        -------
        ArmBeliefs
            Those figures, in the order of the arms.

        Examples
        --------
        >>> bandit = ace.Study(ace.Design("bandit", better="higher"), seed=1)
        >>> receipt = bandit.tell(bandit.ask(20).assign(outcome=noise))
        >>> beliefs = bandit.arm_beliefs()
        """
        return self.read(lambda state: arm_beliefs(state.engine, state.design.level_or(level)))

    def randomisation_test(
        self, draws: int | None = None, *, jobs: int | None = None, progress: bool = False
    ) -> RandomisationTest:
        """Test that no arm made any difference to anyone, by running the design again with new coins.

        It makes `draws` replays. By default it makes up to 199, and stops once the answer is plain. They run in `jobs`
        processes (by default every core, if they are slow). `progress` shows a bar.

        Returns
        -------
        RandomisationTest
            The `p_value`, and the replays behind it.

        Examples
        --------
        >>> p = study.randomisation_test(19, jobs=1).p_value
        """
        return self.read(queries.randomisation, draws, jobs, progress)

    def unit_effects(self, units: TableLike = None, level: float | None = None, *, real: Real = None) -> "DataFrame":
        """The effect expected for each of the `units` (by default the population), with an interval at this `level`.

        Returns
        -------
        DataFrame
            A row for each unit and contrast.

        Examples
        --------
        >>> effects = study.unit_effects({"id": ["young", "old"], "age": [25, 75]})
        """
        table = self._units(units, real)
        return self._about(table, self.read(queries.unit_effects, table, level))

    def draws(self, count: int, units: TableLike = None, *, seed: int = 0, real: Real = None) -> Floats:
        """`count` joint posterior draws of each arm's expected outcome.

        The `units` are by default the population, in its order. The same `seed` gives the same draws.

        Returns
        -------
        ndarray
            Of shape (draws, units, arms).

        Examples
        --------
        >>> study.draws(100).shape
        (100, 60, 2)
        """
        return self.read(queries.draws, count, self._units(units, real), seed)[1]

    def policy(self, units: TableLike = None, better: str | None = None, *, real: Real = None) -> "DataFrame":
        """The best arm for each of the `units`, and every arm's expected outcome. `better` is "higher" or "lower".

        Returns
        -------
        DataFrame
            A row for each unit.

        Examples
        --------
        >>> best = study.policy(better="higher")
        """
        table = self._units(units, real)
        return self._about(table, self.read(queries.policy, table, better))

    def policy_value(
        self, share: float | None = None, *, better: str | None = None, level: float | None = None
    ) -> Effect:
        """What `policy` gains over giving everyone the first arm, judged on units that did not teach it.

        With a `share`, at most so many of the units leave the first arm: those that are expected to gain most.
        `better` and the interval's `level` are by default the design's.

        Returns
        -------
        Effect
            The mean outcome under the policy less that under the first arm. If lower is better, a gain is negative.

        Examples
        --------
        >>> receipt = study.tell(study.ask(20).assign(outcome=noise))
        >>> gain = study.policy_value(better="higher")
        """
        return self.read(queries.policy_gain, share, better, level)

    def hyperparameters(self) -> dict[str, Any]:
        """Those behind the model's estimate, by name and in the data's units.

        With the paper's model they are each arm's `Hyperparameters`, which `SeparateGP` takes back.

        Returns
        -------
        dict
            The fitted values.

        Examples
        --------
        >>> fitted = study.hyperparameters()
        """
        return self.read(numbers.hyperparameters)

    def covariance(self, units: TableLike = None, *, real: Real = None) -> "DataFrame":
        """The posterior covariance of the expected outcomes of the `units` (by default the population) in every arm.

        It is the model's own, before intervals are widened.

        Returns
        -------
        DataFrame
            Rows and columns are indexed by id and arm.

        Examples
        --------
        >>> study.covariance(people[:3]).shape
        (6, 6)
        """
        import pandas as pd

        ids, matrix = self.read(numbers.covariance, self._units(units, real))
        index = pd.MultiIndex.from_product([self.read(_as_given, ids), self.design.arms], names=["id", "arm"])
        return pd.DataFrame(matrix, index, index)

    def scores(self) -> "DataFrame":
        """What the method expects to gain from each candidate.

        Returns
        -------
        DataFrame
            A row for each candidate, by id: a column for each arm where we assign, else one `score`.

        Examples
        --------
        >>> study.scores().shape
        (40, 2)
        """
        ids, columns = self.read(queries.scores)
        return _frame(columns, self.read(_as_given, ids))

    def status(self, width: float | None = None, level: float | None = None) -> Status:
        """Counts, the interval's width at this `level`, and about how many more outcomes bring it to `width`.

        Returns
        -------
        Status
            It prints as a summary.

        Examples
        --------
        >>> study.status().completed
        20
        """
        return self.read(status, width, level)

    def pending(self) -> "DataFrame":
        """The units whose outcomes are awaited.

        Returns
        -------
        DataFrame
            Their rows as `ask` gave them, with the time and the key of that call.

        Examples
        --------
        >>> len(study.ask(3)), len(study.pending())
        (3, 3)
        """
        return self._about(None, self.read(queries.pending))

    def data(self) -> "DataFrame":
        """The data for an analysis of your own.

        Returns
        -------
        DataFrame
            A row for each enrolled unit: its id, arm, outcomes, standing and covariates.

        Examples
        --------
        >>> study.data().to_csv("data.csv", index=False)
        """
        return self._about(None, self.read(queries.analysis_data))

    def log(self) -> "DataFrame":
        """The journal as a table.

        Returns
        -------
        DataFrame
            A row for each entry.

        Examples
        --------
        >>> study.log().event[0]
        'create'
        """
        import pandas as pd

        kind = object if any(endpoint.in_words for endpoint in self.design.endpoints.values()) else float
        rows = self.read(queries.log_rows)
        ids = self.read(_as_given, [row["id"] for row in rows])
        frame = _frame(rows)
        frame["id"] = pd.Series(ids, dtype="Int64" if int in map(type, ids) else object)
        return frame.astype({"outcome": kind, "previous_outcome": kind})

    def verify(self) -> Verification:
        """Replay the journal, checking each draw and recomputing each decision.

        Returns
        -------
        Verification
            It is true if everything agrees.

        Examples
        --------
        >>> bool(study.verify())
        True
        """
        with working("Reading the journal"), self._lock:
            journal = self._journal.reread()
        with working("Verifying the journal"), journal.transaction(write=False):
            return verify(journal, self._first_design)

    def validate(self) -> "DataFrame":
        """Compute the study's numbers and decisions again in R, which must be installed.

        Returns
        -------
        DataFrame
            For each `quantity`, its `difference` from R's, the `tolerance`, whether it `agrees`, and a `note`. Where R
            did not check it, `agrees` is missing and the note says why.

        Examples
        --------
        >>> checked = study.validate()  # doctest: +SKIP
        """
        from ace_py.study.crosscheck import case_of
        from ace_py.study.crosscheck.case import run_reference

        return _frame(run_reference(self.read(case_of))).astype({"agrees": "boolean"})

    def covariates(self) -> "DataFrame":
        """Every unit's covariates, in the order of the engine's rows.

        Returns
        -------
        DataFrame
            Indexed by id. Text is categorical.

        Examples
        --------
        >>> study.covariates().shape
        (60, 1)
        """
        with self._session() as state:
            return _frame(state.roster.schema.decode(state.roster.all_values()), _as_given(state, state.roster.ids))

    def population(self) -> "DataFrame":
        """The covariates of the units that the estimate is about.

        Returns
        -------
        DataFrame
            Indexed by id.

        Examples
        --------
        >>> study.population().shape
        (60, 1)
        """
        with self._session() as state:
            ids, values = queries.population(state)
            return _frame(state.roster.schema.decode(values), _as_given(state, ids))

    def at(self, entry: int) -> "Study":
        """A copy in memory of the study as it stood after this `entry` of the log.

        Returns
        -------
        Study
            The copy.

        Examples
        --------
        >>> study.at(study.entries - 1).status().completed
        19
        """
        with self._session() as state:
            entries = self._journal.entries
            first = 1 + self.design.chooses + (state.roster.population is not None)
            if not first <= checks.whole_number(entry, "entry", 1) <= len(entries):
                raise AceError(f"entry must be from {first} to {len(entries)}, not {entry}.")
            return _attached(Journal(entries[: int(entry)]), self._first_design)

    def dump(self, since: int = 0) -> str:
        """The journal after entry `since`, as plain text. Texts may be joined for `load`.

        Returns
        -------
        str
            A line for each entry.

        Examples
        --------
        >>> len(study.dump().splitlines()) == study.entries
        True
        """
        with self._session():
            return dump_entries(self._journal.entries[checks.whole_number(since, "since", 0) :])

    @property
    def entries(self) -> int:
        """The length of the journal."""
        with self._session() as state:
            return state.position

    @property
    def ids(self) -> list[Any]:
        """Every unit's id, in the order of the engine's rows."""
        with self._session() as state:
            return list(_as_given(state, state.roster.ids))

    @property
    def engine(self) -> Engine:
        """The arrays behind the study, to be read and never changed."""
        with self._session() as state:
            return state.engine

    @property
    def seed(self) -> int | None:
        """What fixes every draw, or None where each draw comes from the operating system."""
        with self._session() as state:
            return None if state.concealed else state.seed

    @property
    def path(self) -> Path | None:
        return self._journal.path if isinstance(self._journal, FileJournal) else None

    def run(self, command: Callable[Concatenate[State, P], Result], *args: P.args, **kwargs: P.kwargs) -> Result:
        """Runs a `command` of `ace_py.study.commands`, wholly or not at all. Every front end changes a study so."""
        journal, is_routine = self._journal, command in summary.COMMANDS and not kwargs
        with working("Updating the study"), self._lock:
            if is_routine and isinstance(journal, FileJournal):
                quick: Result | None = summary.run(journal, self._first_design, command, *args)
                if quick is not None:
                    return quick
            with self._session(write=True) as state:
                result = command(state, *args, **kwargs)
            if is_routine:
                summary.renew(state)
            return result

    def read(self, query: Callable[Concatenate[State, P], Result], *args: P.args, **kwargs: P.kwargs) -> Result:
        """Answers a `query` of `ace_py.study.queries` from the study as it stands."""
        with self._session() as state:
            return query(state, *args, **kwargs)

    @contextmanager
    def _session(self, write: bool = False) -> Iterator[State]:
        """The up-to-date state, for one atomic call."""
        with working("Working"), self._lock:
            try:
                with self._journal.transaction(write):
                    state, self._state = self._state or State(self._journal, self._first_design), None
                    with working("Reading the journal", len(self._journal.entries), lambda: state.position):
                        state.catch_up()
                    self._state = state
                    yield state
                state.unsettled, self.design = False, state.stated_design
            except BaseException as error:
                # A refusal that came before any change leaves the state sound. Otherwise the next call rebuilds it.
                if not isinstance(error, AceError) or (self._state and self._state.unsettled):
                    self._state = None
                raise

    def __repr__(self) -> str:
        return f"<Study {self.design.scenario!r} {'in memory' if self.path is None else f'at {self.path}'}>"

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy of a stored study is another handle on the same file."""
        return _attached, (self._journal.reread(), self._first_design), {"design": self.design}

    @classmethod
    def _restore(cls, journal: Journal, **plug_ins: Any) -> "Study":
        if isinstance(journal, FileJournal):
            with working("Opening the study"):
                summary.open_journal(journal)
        return _attached(journal, Design.from_settings(journal.entries[0].fields["design"], **plug_ins))

    def _table(self, data: TableLike, source: str, real: Real) -> Table:
        with working(f"Reading {source}"):
            return as_table(data, source, real, self.design.missing)

    def _units(self, data: TableLike, real: Real, source: str = "the units") -> Table | None:
        return None if data is None else self._table(data, source, real)

    def _about(self, table: Table | None, columns: Mapping[str, Any]) -> "DataFrame":
        """Rows about a table's units keep its index and its type of id, so that pandas pairs each with its own unit."""
        if table is None:
            return _frame({**columns, "id": self.read(_as_given, columns["id"])})
        frame = _frame(
            {**columns, "id": as_integers(columns["id"])} if table.has_integer_ids(self.design.id) else columns
        )
        if table.index is not None and len(table):
            frame.index = table.index.repeat(len(frame) // len(table))
            # pandas cannot merge or sort on a name that is both a column's and the index's.
            frame.index.names = [None if name in frame.columns else name for name in frame.index.names]
        return frame

    def _attach(self, journal: Journal, design: Design) -> None:
        added = (entry.fields for entry in journal.entries if entry.kind == "add_arm")
        self._first_design, self.design = design, reduce(with_new_arm, added, design)
        self._journal = journal
        self._state = None
        self._lock, self._executing = threading.RLock(), threading.Lock()


def _attached(journal: Journal, design: Design) -> Study:
    study = Study.__new__(Study)
    study._attach(journal, design)
    return study


def _as_given(state: State, ids: Sequence[str | None]) -> Sequence[Any]:
    return as_integers(ids) if state.roster.integer_ids else ids


def _frame_of(effects: Sequence[Effect]) -> "DataFrame":
    return _frame([vars(effect) | {"notes": " ".join(map(str, effect.notes))} for effect in effects])


@working("Making the table")
def _frame(data: Mapping[str, Any] | Sequence[Mapping[str, Any]], ids: Sequence[Any] | None = None) -> "DataFrame":
    import pandas as pd

    frame = pd.DataFrame(
        data,
        index=None if ids is None else pd.Index(ids, dtype=None if int in map(type, ids[:1]) else object, name="id"),
    )
    # reticulate cannot turn pandas' own type for text, which Arrow may hold, into R's.
    for name, dtype in frame.dtypes.items():
        if isinstance(dtype, pd.StringDtype):
            frame[name] = pd.Series(frame[name].to_numpy(object, na_value=None), frame.index, object)
    frame.columns = frame.columns.astype(object)
    return frame
