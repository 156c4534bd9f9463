#' Check a study's numbers in R
#'
#' Computes the study's posterior, estimates, intervals and scores again, in plain R that shares no code with the
#' Python which runs the study, and compares the two. It changes nothing. [ace_verify()] checks the assignments.
#'
#' The reference takes the study's data and fitted hyperparameters. Its code is short enough to read, and is in
#' `system.file("python/r_reference", package = "acecausal")`. A warning lists the kinds of estimate that it did not
#' recompute, such as ratios, subgroups and the estimate after an early stop. Another names any answer that it cannot
#' compute for this study, such as that of a plug-in model, or of more than 2,000 outcomes.
#'
#' @inheritParams ace_ask
#' @return A data frame with a row for each `quantity`: the largest `difference`, as a share of the quantity's size; the
#'   `tolerance`; and whether it `agrees`.
#' @examples
#' study <- ace_study("pool", pool = data.frame(id = 1:60, age = 20 + (1:60 * 7) %% 50), seed = 1)
#' batch <- ace_ask(study, 20)
#' ace_tell(study, transform(batch, outcome = rnorm(20) + (arm == "treatment")))
#' ace_validate(study)
#' @export
ace_validate <- function(study) {
  folder <- withr::local_tempdir()
  study_function(study, "write_case", folder = folder)
  reference <- new.env(parent = baseenv())
  for (file in list.files(file.path(python_folder(), "r_reference"), "[.]R$", full.names = TRUE)) {
    sys.source(file, reference)
  }
  reference$validate_case(folder)
}
