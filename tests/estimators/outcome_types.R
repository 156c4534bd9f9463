# Prints outcome_types.json: established packages' figures for the trial in test_outcome_types.py.
library(survival)
i <- 1:90
d <- data.frame(z = as.integer(i %% 5 < 2), event = as.integer((i * 7) %% 10 < 7), exposure = 0.5 + (i %% 7) / 4)
d$time <- (i * 37) %% 23 + 1 + 3 * d$z
d$count <- ((i * 11) %% 13)^2 %/% (12 + 6 * d$z)
d$level <- pmin(((i * 5) %% 11 + 2 * d$z) %/% 3, 3)

between <- function(value, se) c(diff(value), sqrt(sum(se^2)))
slope <- function(fit) c(coef(fit)[["z"]], sqrt(sandwich::sandwich(fit)["z", "z"]))
curves <- survfit(Surv(time, event) ~ z, d)
means <- summary(curves, rmean = 18)$table
at <- summary(curves, times = 18)
cox <- coxph(Surv(time, event) ~ z, d, robust = TRUE)
pairs <- concordance(z ~ level, d)
rates <- glm(count ~ z + offset(log(exposure)), poisson, d, control = list(epsilon = 1e-14))
slopes <- exp(coef(rates)[[1]]) * c(exp(coef(rates)[[2]]) - 1, exp(coef(rates)[[2]]))
odds <- MASS::polr(factor(level) ~ z, d, Hess = TRUE, control = list(reltol = 1e-15))
cat(jsonlite::toJSON(digits = 10, pretty = TRUE, list(
  "time difference" = between(means[, "rmean"], means[, "se(rmean)"]),
  "time ratio" = between(log(means[, "rmean"]), means[, "se(rmean)"] / means[, "rmean"]),
  "time survival" = between(at$surv, at$std.err),
  "time hazard-ratio" = c(coef(cox), sqrt(vcov(cox))),
  "log-rank" = survdiff(Surv(time, event) ~ z, d)$pvalue,
  "count difference" = c(slopes[1], sqrt(slopes %*% sandwich::sandwich(rates) %*% slopes)),
  "count ratio" = slope(rates),
  "level difference" = c(2 * pairs$concordance - 1, 2 * sqrt(pairs$var)),
  "level odds-ratio" = slope(odds),
  "holm" = p.adjust(c(0.04, 0.001, 0.03, 0.7), "holm")
)), "\n")
