# Writes rpact.json: the sizes and bounds that test_primary_analysis.py expects. Run it with Rscript in this folder.
library(rpact)

looks <- function(times, level, futility = FALSE) {
  spending <- if (futility) list(typeBetaSpending = "bsOF", bindingFutility = FALSE)
  common <- list(informationRates = times, alpha = (1 - level) / 2, beta = 0.1, typeOfDesign = "asOF")
  do.call(getDesignGroupSequential, c(common, spending))
}
one_look <- function(level) getDesignGroupSequential(kMax = 1, alpha = (1 - level) / 2, beta = 0.1)

# Patients enter evenly over one horizon and the study then ends, which is ACE's censoring of 1.
survival <- function(effect, margin, ratio, level, interims) {
  size <- function(design) {
    getSampleSizeSurvival(design,
      hazardRatio = effect, thetaH0 = if (is.null(margin)) 1 else margin, pi2 = 0.6, eventTime = 12,
      accrualTime = c(0, 12), followUpTime = 0, allocationRatioPlanned = ratio
    )
  }
  fixed <- size(one_look(level))
  times <- c(interims, 1)
  list(
    effect = effect, margin = margin, ratio = c(1, ratio), level = level, interims = I(interims),
    events = fixed$eventsFixed, units = fixed$nFixed,
    events_with_looks = sapply(c(FALSE, TRUE), function(futility) size(looks(times, level, futility))$maxNumberOfEvents)
  )
}
means <- function(effect, margin, ratio, level) {
  size <- getSampleSizeMeans(one_look(level),
    alternative = effect, thetaH0 = -margin, stDev = 2, allocationRatioPlanned = ratio
  )
  list(effect = effect, margin = margin, ratio = c(1, ratio), level = level, noise = 2, units = size$nFixed)
}
rates <- function(effect, margin, ratio, level) {
  size <- getSampleSizeRates(one_look(level),
    pi1 = 0.8 + effect, pi2 = 0.8, thetaH0 = -margin, allocationRatioPlanned = ratio
  )
  list(effect = effect, margin = margin, ratio = c(1, ratio), level = level, rate = 0.8, units = size$nFixed)
}
bounds <- function(events, level) {
  design <- looks(events / max(events), level, futility = TRUE)
  list(events = events, level = level, efficacy = design$criticalValues, futility = I(design$futilityBounds))
}

jsonlite::write_json(
  list(
    rpact = as.character(packageVersion("rpact")),
    survival = list(
      survival(0.7, NULL, 1, 0.95, c(0.5, 0.75)), survival(0.6, NULL, 2, 0.9, 0.5),
      survival(1.5, NULL, 1, 0.99, c(0.3, 0.6)), survival(1, 1.3, 1, 0.95, 0.6), survival(0.9, 1.25, 2, 0.95, 0.5)
    ),
    margins = list(
      means(0, 0.5, 1, 0.95), means(0.3, 1, 2, 0.9), means(-0.1, 0.6, 1, 0.95),
      rates(0, 0.1, 1, 0.95), rates(0.05, 0.05, 2, 0.95), rates(-0.02, 0.12, 1, 0.9)
    ),
    bounds = list(bounds(c(60, 90, 120), 0.95), bounds(c(47, 120), 0.9))
  ),
  "rpact.json",
  auto_unbox = TRUE, digits = 6, null = "null", pretty = TRUE
)
