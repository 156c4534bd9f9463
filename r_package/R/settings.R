# Written by tools/settings.py from ace_py/settings.py. Do not edit by hand.

#' The settings of a design
#'
#' [ace_study()], [ace_plan()], [ace_simulate()] and [ace_regress()] take these. A setting that is left out has its
#' default, and one that could have no effect is refused with the reason.
#'
#' @param covariates The columns that the model sees. By default, all that have no other job.
#' @param estimand Whom the effect is averaged over: ate, atte, ato, truncated or matching. By default, `"ate"`.
#' @param method How to choose and assign, by name or as a plug-in. By default ace; ucb in targeting; thompson in a
#'   bandit.
#' @param model The model of the outcomes: joint, paper, linear (for bandits) or a plug-in. By default, `"joint"`.
#' @param arms The arms, the reference first. By default, `"control"` and `"treatment"`.
#' @param outcome_type The type of outcome: continuous, binary, or a plug-in. By default, `"continuous"`.
#' @param better Which outcomes are better: higher or lower. Bandits and targeting need it.
#' @param floor Each arm's least probability. By default, 0.4 over the number of arms.
#' @param trim The propensity below which, or above one minus which, the truncated estimand gives no weight.
#' @param propensity Each unit's own chance of the second arm: a column, a function or a classifier. By default it is
#'   estimated.
#' @param id The column of ids. By default, `"id"`.
#' @param weights A column that multiplies the estimand's weights.
#' @param cost A column of each unit's cost.
#' @param arm_costs Each arm's cost. It is a named vector.
#' @param contrasts The comparisons, such as 'b - a'. By default, each arm against the first.
#' @param warmup The units that are taken at random first.
#' @param refit_growth The growth in outcomes that brings a refit.
#' @param c The exploration of targeting's upper bound.
#' @param alpha The standard errors in a bandit's bound or draw.
#' @param epsilon The share of arms that are drawn at random.
#' @param floor_decay The power by which the floor falls.
#' @param budget The planned number of units.
#' @param missing Numbers that stand for a missing value, such as -99 and 999.
#' @name ace_settings
NULL

setting_shapes <- c(
  covariates = "names",
  estimand = "one",
  method = "one",
  model = "one",
  arms = "names",
  outcome_type = "one",
  better = "one",
  floor = "one",
  trim = "one",
  propensity = "one",
  id = "one",
  weights = "one",
  cost = "one",
  arm_costs = "pairs",
  contrasts = "names",
  warmup = "one",
  refit_growth = "one",
  c = "one",
  alpha = "one",
  epsilon = "one",
  floor_decay = "one",
  budget = "one",
  missing = "list"
)
