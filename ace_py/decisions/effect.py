"""An estimated effect."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Effect:
    """One contrast between arms, with its interval and the population that it is about."""

    contrast: str
    estimand: str
    estimator: str
    value: float
    se: float
    lower: float
    upper: float
    level: float
    n: int
    """Units whose outcomes were used."""
    population: str
    left_out: int = 0
    """Units with an outcome that this estimator could not use."""

    def __str__(self) -> str:
        return (
            f"{self.contrast}: {self.value:.4g} ({100 * self.level:g}% interval {self.lower:.4g} to {self.upper:.4g}), "
            f"{self.estimand} over {self.population}, from {self.n} outcomes"
        )
