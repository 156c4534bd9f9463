# Written by tools/settings.py from ace_py/design/settings.py. Do not edit by hand.

#' The settings of a design
#'
#' [ace_study()], [ace_plan()], [ace_simulate()] and [ace_regress()] take these. A setting that is left out has its
#' default, and one that could have no effect is refused with the reason.
#'
#' @param covariates The columns that the model sees. By default, all that have no other job.
#' @param id The column of ids. By default, `"id"`.
#' @param allowed The values that each of these columns may hold: a list of them, or a range of numbers. It is a named
#'   vector.
#' @param missing Numbers or words that stand for a missing value, such as -99 and UNK, or each column's own. If the
#'   list is empty, every number is real.
#' @param outcome_type The type of outcome: continuous, binary, count, ordinal, time-to-event, or a plug-in. By default,
#'   `"continuous"`.
#' @param outcome The column that holds the outcome. By default, `"outcome"`.
#' @param levels An ordinal outcome's levels, the lowest first.
#' @param horizon The time up to which times to an event are compared.
#' @param event The column that is 1 where a time ended in the event, and 0 where it was censored. By default, event.
#'   For another coding, add the value that marks the event, as in status=Dead.
#' @param exposure The column of each count's exposure, such as its time at risk. By default, exposure, if there is one.
#'   An empty name says that no other column is one.
#' @param secondary Further outcomes, which are analysed and steer nothing: each one's column, with its type. It is a
#'   named vector.
#' @param visits The columns of earlier measurements of the outcome, in order. They predict a missing one, and steer
#'   nothing.
#' @param received The yes-or-no column that says whether a unit took the treatment.
#' @param better Which outcomes are better: higher or lower. Bandits, targeting and a ranking need it.
#' @param tolerance In a ranking, the difference between two arms' means that counts as a tie.
#' @param method How to choose and assign, by name or as a plug-in. By default ace; ucb in targeting; thompson in a
#'   bandit.
#' @param arms The arms, the reference first. By default, `"control"` and `"treatment"`.
#' @param ratio The arms' relative sizes, in their order: 1, 2 treats two units for each control.
#' @param strata Columns of categories. The ratio is kept within each combination of them.
#' @param cluster The column that names each unit's cluster, which is assigned whole.
#' @param budget The planned number of units, or of paired runs.
#' @param floor Each arm's least probability. By default, 0.4 of the smallest arm's share.
#' @param floor_decay The power by which the floor falls.
#' @param warmup The units that are taken at random first.
#' @param refit_growth The growth in outcomes that brings a refit.
#' @param cost A column of each unit's cost.
#' @param arm_costs Each arm's cost. It is a named vector.
#' @param c The exploration of targeting's upper bound.
#' @param alpha The standard errors in a bandit's bound or draw.
#' @param epsilon The share of arms that are drawn at random.
#' @param estimand Whom the effect is averaged over: ate, atte, ato, truncated or matching. In Python, it may be a
#'   function from propensities to weights. By default, `"ate"`.
#' @param trim The propensity below which, or above one minus which, the truncated estimand gives no weight.
#' @param propensity Each unit's own chance of the second arm: a column, a function or a classifier. By default it is
#'   estimated.
#' @param weights A column that multiplies the estimand's weights.
#' @param contrasts The comparisons, such as 'b - a'. By default, each arm against the first.
#' @param model The model of the outcomes: joint, paper, linear (for bandits) or a plug-in. By default, `"joint"`.
#' @param estimator The primary analysis's estimator: model, aipw, sequence, difference or ancova. By default model, or
#'   aipw in a bandit, with interims or with a margin.
#' @param scale The primary analysis's scale: difference, ratio, odds-ratio, hazard-ratio or survival. By default
#'   difference, or hazard-ratio with events.
#' @param level The intervals' level. Planned looks spend half of what it leaves. By default, `0.95`.
#' @param margin For non-inferiority, the greatest harm that is tolerated: a positive difference, or a ratio on the
#'   scale. It needs better.
#' @param interims The shares of the budget, or of the events, at which to look early, such as 0.5 and 0.75. It needs
#'   better.
#' @param events The planned number of events, by which looks on the hazard ratio are timed.
#' @name ace_settings
NULL

setting_shapes <- c(
  covariates = "names",
  id = "one",
  allowed = "pairs",
  missing = "list",
  outcome_type = "one",
  outcome = "one",
  levels = "names",
  horizon = "one",
  event = "one",
  exposure = "one",
  secondary = "pairs",
  visits = "names",
  received = "one",
  better = "one",
  tolerance = "one",
  method = "one",
  arms = "names",
  ratio = "list",
  strata = "names",
  cluster = "one",
  budget = "one",
  floor = "one",
  floor_decay = "one",
  warmup = "one",
  refit_growth = "one",
  cost = "one",
  arm_costs = "pairs",
  c = "one",
  alpha = "one",
  epsilon = "one",
  estimand = "one",
  trim = "one",
  propensity = "one",
  weights = "one",
  contrasts = "names",
  model = "one",
  estimator = "one",
  scale = "one",
  level = "one",
  margin = "one",
  interims = "list",
  events = "one"
)
