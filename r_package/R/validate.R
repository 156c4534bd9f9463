#' Check a study's numbers in R
#'
#' Computes the study's decisions, fit, estimates and intervals again, in plain R that shares no code with the
#' Python which runs the study, and compares the two. It changes nothing. [ace_verify()] checks the assignments.
#'
#' The reference is given the study's data, design, journal and fitted hyperparameters. Its code is in
#' `system.file("python/r_reference", package = "acecausal")`. Whatever it cannot compute, such as a plug-in's
#' scores, has a row whose `agrees` is `NA` and whose `note` says why.
#'
#' @inheritParams ace_ask
#' @return A data frame with a row for each `quantity`: the largest `difference`, as a share of the quantity's size; the
#'   `tolerance`; whether it `agrees`; and a `note`.
#' @examples
#' study <- ace_study("pool", pool = data.frame(id = 1:60, age = 20 + (1:60 * 7) %% 50), seed = 1)
#' batch <- ace_ask(study, 20)
#' ace_tell(study, transform(batch, outcome = rnorm(20) + (arm == "treatment")))
#' ace_validate(study)
#' @export
ace_validate <- function(study) {
  folder <- withr::local_tempdir()
  notes <- unlist(study_function(study, "write_case", folder = folder))
  reference <- new.env(parent = baseenv())
  for (file in list.files(file.path(python_folder(), "r_reference"), "[.]R$", full.names = TRUE)) {
    sys.source(file, reference)
  }
  unchecked <- data.frame(quantity = names(notes), difference = NA, tolerance = NA, agrees = NA, note = unname(notes))
  rbind(reference$validate_case(folder), unchecked)
}
