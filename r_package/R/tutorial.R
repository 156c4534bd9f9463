#' A study from start to report
#'
#' Does a drug lower blood pressure? There are 300 volunteers, and money to measure 50. ACE chooses whom to enrol, and
#' leans each person's coin towards the arm that teaches most. The volunteers here are made up, so the truth is known.
#' `example("ace_tutorial")` runs every step.
#'
#' @seealso [ace_study()] for the other scenarios, [ace_plan()] for how many units to budget, and [ace_simulate()] to
#'   compare designs.
#' @examples
#' volunteers <- data.frame(
#'   id = sprintf("P%03d", 1:300),
#'   age = sample(30:80, 300, replace = TRUE),
#'   baseline = round(rnorm(300, 150, 12)),
#'   clinic = factor(sample(c("City", "Harbour"), 300, replace = TRUE))
#' )
#' true_effect <- function(people) -8 - (people$baseline - 150) / 4
#' measure <- function(batch) {
#'   people <- volunteers[match(batch$id, volunteers$id), ]
#'   untreated <- 0.9 * people$baseline + people$age / 5 + rnorm(nrow(people), sd = 3)
#'   data.frame(id = batch$id, outcome = untreated + (batch$arm == "drug") * true_effect(people))
#' }
#'
#' # Start. With a path, every step is stored in that file before you see it.
#' # The first arm is the reference.
#' path <- tempfile(fileext = ".ace")
#' study <- ace_study("pool", volunteers, ~ age + baseline + clinic,
#'   arms = c("placebo", "drug"), path = path
#' )
#'
#' # Ask. The probability is the chance that the person had of their arm.
#' # It is never 1, so a recruiter cannot foresee the next arm.
#' batch <- ace_ask(study, 10)
#' head(batch)
#'
#' # Tell. Outcomes may come late, and an NA leaves its unit pending.
#' results <- measure(batch)
#' results$outcome[3] <- NA
#' ace_tell(study, results)
#' study
#'
#' # That person turns out to have left. Next week the study goes on from its file.
#' study <- ace_open(path) |> ace_withdraw(results$id[3], reason = "moved away")
#' for (week in 1:4) ace_tell(study, measure(ace_ask(study, 10)))
#' ace_status(study, width = 3)
#'
#' # Estimate. The model's effect is the average over all 300 volunteers, measured or not.
#' # The aipw row is a check on it that rests on the randomisation.
#' summary(study)
#' mean(true_effect(volunteers))
#' predict(study, data.frame(age = 55, baseline = c(135, 170), clinic = "City"))
#' plot(study, "effect_by_covariate", covariate = "baseline")
#'
#' # Check every assignment against the log, and write one page for a board or a co-author.
#' ace_verify(study)
#' page <- ace_report(study, title = "A made-up trial of a drug for blood pressure")
#' if (interactive()) browseURL(page)
#' @name ace_tutorial
NULL
