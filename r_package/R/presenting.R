#' Write a study's report
#'
#' One self-contained HTML page for a board or a co-author: the estimate over time, balance, how the effect varies,
#' checks of the model, drop-outs and a methods paragraph. It replaces an earlier report, but no other file.
#'
#' @inheritParams ace_estimate
#' @param path Where to write it. By default, beside the study's file.
#' @param title The page's heading.
#' @param individuals Whether to list each unit's id, arm and outcome, and the reasons for withdrawals and corrections.
#'   By default the page has no row for a person.
#' @param blind Whether to pool the arms and give no estimate, for those who must stay blind.
#' @param by Covariates whose subgroups to show.
#' @return The page's path, invisibly, as for [utils::browseURL()].
#' @examples
#' study <- ace_study("pool", pool = data.frame(id = 1:60, age = 20 + (1:60 * 7) %% 50), seed = 1)
#' ace_ask(study, 2)
#' page <- ace_report(study, tempfile(fileext = ".html"), title = "A pilot")
#' if (interactive()) browseURL(page)
#' @export
ace_report <- function(study, path = NULL, level = NULL, title = NULL, individuals = FALSE, blind = FALSE, by = NULL,
                       scale = NULL) {
  page <- python("ace_py:report", list(
    study = handle(study), path = as_path(path), level = level, title = title, individuals = individuals,
    blind = blind, by = as_names(by, "by"), scale = scale
  ))
  if (is.null(path)) message("Wrote ", page, ".")
  invisible(page)
}

# Python draws these. The first is the default.
study_plots <- c(
  "estimates", "estimate_over_time", "unit_effects", "effect_by_covariate", "balance", "chosen_units", "drop_outs",
  "leave_one_out", "prediction_errors", "arm_intervals", "arm_densities", "regret", "best_arm_chance", "arm_shares",
  "consort", "subgroups", "survival_curves", "level_shares", "pairs", "ranking", "race"
)

#' Plot a study or a result
#'
#' A study's plots are those of the report. They are drawn on the current device as pictures, so `par(mfrow = )` works,
#' but [lines()] cannot add to them. A result is drawn from the rows that it has, with R's own graphics.
#' [autoplot.ace_result()] gives a ggplot.
#'
#' | `x` | `which`, the default first |
#' |---|---|
#' | a study | `"estimates"`, `"estimate_over_time"`, `"unit_effects"`, `"effect_by_covariate"`, `"balance"` |
#' | | `"chosen_units"`, `"drop_outs"`, `"leave_one_out"`, `"prediction_errors"`, `"consort"` |
#' | | `"subgroups"` (with `by`), `"survival_curves"`, `"level_shares"` |
#' | paired runs | `"estimates"`, `"pairs"`, `"ranking"`, `"race"` |
#' | a bandit, as well | `"arm_intervals"`, `"arm_densities"`, `"regret"`, `"best_arm_chance"`, `"arm_shares"` |
#' | [ace_simulate()] | `"error_by_units"`; for bandits `"regret"`, `"best_arm_chance"`, `"arm_shares"` |
#' | [ace_plan()] | `"planned_width"`, `"planned_power"` |
#' | [ace_regress()] | `"forest"` |
#' | [ace_reproduce()] | `"total_effects"`, `"outcome_surfaces"`, `"treated_points"` |
#'
#' @param x A study, or any rows of what one of those functions gave.
#' @param which The plot's name.
#' @param ... For a study: a title as `main`, the `level`, and which `contrast` or `covariate` to show.
#' @param main A result's title.
#' @param method The methods to show. By default, all.
#' @param file A file to write in place of drawing. With the ending `.pdf` or `.svg` it has vector graphics.
#' @param size That file's width and height, in inches.
#' @return `x`, invisibly.
#' @examples
#' study <- ace_study("pool", pool = data.frame(id = 1:60, age = 20 + (1:60 * 7) %% 50), seed = 1)
#' batch <- ace_ask(study, 20)
#' ace_tell(study, transform(batch, outcome = rnorm(20) + (arm == "treatment")))
#' plot(study, "effect_by_covariate", covariate = "age")
#' @export
plot.ace_study <- function(x, which = NULL, ..., file = NULL, size = c(6, 4)) {
  draw(handle(x), match.arg(which, study_plots), list(...), file, size)
  invisible(x)
}

#' @rdname plot.ace_study
#' @export
plot.ace_result <- function(x, which = NULL, ..., main = NULL, method = NULL, file = NULL, size = c(6, 4)) {
  chkDots(...)
  rows <- if (is.null(method)) x else x[columns(x, "method")$method %in% method, ]
  if (inherits(x, "ace_reproduction") && isTRUE(which %in% c("outcome_surfaces", "treated_points"))) {
    draw(if (which == "treated_points") treated_units(rows), which, list(main = main), file, size)
  } else {
    chart <- chart_of(rows, which)
    if (!is.null(file)) local_file_device(as_path(file), in_order(size, c("width", "height"), "size"))
    draw_chart(chart, main)
  }
  invisible(x)
}

treated_units <- function(rows) {
  rows <- rows[vapply(studies(rows), function(own) !is.null(own$treated), NA), ]
  if (nrow(rows) == 0) refuse("This plot needs the rows whose estimand is the ATTE.")
  stats::setNames(lapply(studies(rows), `[[`, "treated"), row_labels(study_labels(rows)))
}

local_file_device <- function(path, size, frame = parent.frame()) {
  if (!dir.exists(dirname(path))) refuse("Cannot write ", path, ": its folder does not exist.")
  name <- gsub("%", "%%", path, fixed = TRUE) # A device would read it as the place of a page's number.
  switch(tolower(sub(".*[.]", "", basename(path))),
    pdf = withr::local_pdf(name, size[1], size[2], .local_envir = frame),
    svg = withr::local_svg(name, size[1], size[2], .local_envir = frame),
    png = withr::local_png(name, size[1], size[2], units = "in", res = 170, .local_envir = frame),
    refuse("Cannot write ", path, ": its name must end in .pdf, .svg or .png.")
  )
}

draw <- function(source, which, options, file, size) {
  save <- function(path, size) {
    arguments <- list(source = source, which = which, path = path, size = in_order(size, c("width", "height"), "size"))
    python("acecausal.pictures:draw", c(arguments, options))
  }
  if (!is.null(file)) {
    return(save(as_path(file), size))
  }
  withr::local_par(mar = rep(0, 4))
  path <- withr::local_tempfile(fileext = ".png")
  save(path, graphics::par("fin"))
  picture <- png::readPNG(path, native = TRUE)
  graphics::plot.new()
  graphics::plot.window(c(0, ncol(picture)), c(0, nrow(picture)), xaxs = "i", yaxs = "i", asp = 1)
  graphics::rasterImage(picture, 0, 0, ncol(picture), nrow(picture))
}
