# A chart is what to draw, taken from the rows of a table. plot() draws it with R's own graphics, and autoplot() with
# ggplot2. Its `data` have `x`, `y`, a `group` and perhaps the `lower` and `upper` ends of a band or an interval.
chart <- function(kind, data, xlab, ylab = NULL, mark = NULL) {
  data <- data[!is.na(data$x) & !is.na(data$y), ]
  if (nrow(data) == 0) refuse("These rows have nothing for this plot to show.")
  for (name in c("group", if (kind != "lines") "y")) data[[name]] <- factor(data[[name]], unique(data[[name]]))
  list(kind = kind, data = data, xlab = xlab, ylab = ylab, mark = mark)
}

columns <- function(table, ...) {
  if (length(absent <- setdiff(c(...), names(table)))) refuse("This needs the column `", absent[1], "`.")
  as.list(table)[c(...)]
}

# Names each row by the `labels` that differ between rows. Rows of one name are told apart by what is `along` the axis.
# A number, such as the seed, is named only if nothing else tells them apart.
row_labels <- function(labels, along = NULL) {
  named <- function(own) do.call(paste, c(own, sep = ", "))
  distinct <- function(own) length(unique(paste(named(own), along)))
  labels <- Filter(is.atomic, labels)
  varying <- Filter(function(column) length(unique(column)) > 1, labels)
  shown <- Filter(Negate(is.numeric), varying)
  for (name in setdiff(names(varying), names(shown))) {
    more <- c(shown, list(paste(name, varying[[name]])))
    if (distinct(more) > distinct(shown)) shown <- more
  }
  text <- named(if (length(shown)) shown else labels[c(intersect("method", names(labels)), names(labels))[1]])
  copy <- stats::ave(seq_along(text), paste(text, along), FUN = seq_along)
  ifelse(copy > 1, paste0(text, " (", copy, ")"), text)
}

# Bands are two Monte Carlo errors wide on each side.
figure_by_size <- function(table, figure, labels, xlab, ylab, mark = NULL) {
  own <- columns(table, "n", figure, paste0(figure, "_se"))
  data <- data.frame(x = own$n, y = own[[2]], lower = own[[2]] - 2 * own[[3]], upper = own[[2]] + 2 * own[[3]])
  chart("lines", cbind(data, group = row_labels(labels[names(labels) != "n"], own$n)), xlab, ylab, mark)
}

planned <- function(plan, figure, ylab) {
  details <- whole(plan)$details
  figures <- c("width", "width_se", "power", "power_se", "coverage", "source", "units_saved")
  aim <- unique(details$needed$target[details$needed$aim == figure])
  xlab <- if (is.null(details)) "Size" else paste("Number of", details$counted)
  figure_by_size(plan, figure, as.list(plan)[setdiff(names(plan), figures)], xlab, ylab, aim)
}

over_units <- function(simulation, make, ylab) {
  curves <- ace_curves(simulation)
  labels <- as.list(curves)[intersect(names(curves), names(study_labels(simulation)))]
  chart("lines", make(curves, data.frame(x = curves$units, group = row_labels(labels, curves$units))), "Units", ylab)
}

intervals <- function(table, labels, xlab, group = "", mark = 0) {
  data <- data.frame(x = table$value, y = row_labels(labels), lower = table$lower, upper = table$upper, group = group)
  chart("intervals", data, xlab, mark = mark)
}

# By the class of what is drawn. The first is the default.
charts <- list(
  ace_simulation = list(
    error_by_units = function(x) figure_by_size(x, "rmse", study_labels(x), "Units", "Error in the effect (RMSE)"),
    regret = function(x) {
      over_units(x, ylab = "Total regret", function(curves, data) {
        cbind(data, y = curves$regret, lower = curves$regret_lower, upper = curves$regret_upper)
      })
    },
    best_arm_chance = function(x) {
      picks <- all(vapply(studies(x), function(own) "picks_best" %in% names(own$curves), NA))
      ylab <- if (picks) "Chance of picking the best" else "Share given their best arm"
      over_units(x, function(curves, data) cbind(data, y = curves[[if (picks) "picks_best" else "given_best"]]), ylab)
    },
    arm_shares = function(x) {
      over_units(x, ylab = "Share given each arm", function(curves, data) {
        stack_rows(lapply(grep("^share_", names(curves), value = TRUE), function(name) {
          data.frame(x = data$x, y = curves[[name]], group = paste0(data$group, ": ", sub("share_", "", name)))
        }))
      })
    }
  ),
  ace_plan = list(
    planned_width = function(x) planned(x, "width", "Width of the interval"),
    planned_power = function(x) planned(x, "power", "Power")
  ),
  ace_regression = list(forest = function(x) {
    own <- list2DF(columns(x, "case", "figure", "change", "lower", "upper", "verdict"))
    own <- own[own$figure != "failures", ]
    sign <- ifelse(own$figure %in% c("coverage", "unit_coverage", "power"), -1, 1)
    harm <- lapply(list(value = own$change, lower = own$lower, upper = own$upper), function(end) pmin(sign * end, 10))
    intervals(harm, list(paste0(own$figure, ": ", own$case)), "Rise in a loss, or fall in a share", own$verdict)
  }),
  ace_reproduction = list(total_effects = function(x) {
    x <- x[columns(x, "estimand")$estimand == "total_effect", ]
    labels <- row_labels(study_labels(x))
    totals <- lapply(studies(x), function(own) own$replications$total_effect)
    data <- data.frame(x = as.double(unlist(totals)), y = rep(labels, lengths(totals)))
    chart("boxes", cbind(data, group = character(nrow(data))), "Total effect (Eq. 13)")
  }),
  ace_study = list(
    estimates = function(x, ...) {
      found <- ace_estimates(x, ...)
      labels <- found[intersect(c("contrast", "outcome", "subgroup", "estimator"), names(found))]
      intervals(found, labels, "Effect", mark = if (all(endsWith(found$scale, "ratio"))) 1 else 0)
    },
    unit_effects = function(x, ...) {
      found <- ace_unit_effects(x, ...)
      rank <- stats::ave(found$value, found$contrast, FUN = function(own) rank(own, ties.method = "first"))
      data <- data.frame(x = rank, y = found$value, found[c("lower", "upper")], group = found$contrast)
      chart("lines", data, "Units, in the order of their effects", "Expected effect", mark = 0)
    },
    arm_intervals = function(x, ...) {
      found <- ace_arm_beliefs(x, ...)
      intervals(cbind(found, value = found$mean), found["arm"], "Mean outcome", mark = NULL)
    }
  )
)

chart_of <- function(x, which, ...) {
  own <- charts[intersect(class(x), names(charts))]
  if (length(own) == 0) refuse("This result has no plot.")
  if (is.null(which) && inherits(x, "ace_simulation") && "regret" %in% names(x)) which <- "regret"
  own[[1]][[match.arg(which, names(own[[1]]))]](x, ...)
}

draw_chart <- function(chart, main) {
  data <- chart$data
  groups <- split(data, data$group)
  colours <- grDevices::hcl.colors(length(groups), "Dark 3")
  span <- function(values) range(values, data$lower, data$upper, chart$mark, finite = TRUE)
  if (chart$kind == "lines") {
    plot(range(data$x), span(data$y), type = "n", xlab = chart$xlab, ylab = chart$ylab, main = main)
    graphics::abline(h = chart$mark, lty = 3)
    Map(draw_line, groups, colours)
  } else {
    width <- max(graphics::strwidth(levels(data$y), "inches", cex = 0.8)) + 0.4
    withr::local_par(mai = replace(graphics::par("mai"), 2, min(width, graphics::par("fin")[1] / 2)))
    rows <- as.integer(data$y)
    plot(span(data$x), c(max(rows) + 0.5, 0.5),
      ylim = c(max(rows) + 0.5, 0.5), type = "n", yaxt = "n", xlab = chart$xlab, ylab = "", main = main
    )
    graphics::axis(2, seq_len(max(rows)), levels(data$y), las = 1, cex.axis = 0.8)
    graphics::abline(v = chart$mark, lty = 3)
    if (chart$kind == "boxes") {
      graphics::boxplot(x ~ y, data, horizontal = TRUE, add = TRUE, axes = FALSE)
    } else {
      graphics::segments(data$lower, rows, data$upper, col = colours[data$group])
      graphics::points(data$x, rows, pch = 16, col = colours[data$group])
    }
  }
  if (any(nzchar(names(groups)))) draw_legend(names(groups), colours, data$x, as.double(data$y))
}

# Where it hides the fewest points.
draw_legend <- function(names, colours, x, y) {
  legend <- function(place, ...) graphics::legend(place, legend = names, col = colours, lwd = 2, cex = 0.8, ...)
  hidden <- sapply(c("topright", "topleft", "bottomright", "right"), function(place) {
    box <- legend(place, plot = FALSE)$rect
    sum(x >= box$left & x <= box$left + box$w & (y - box$top) * (y - box$top + box$h) <= 0)
  })
  legend(names(which.min(hidden)), bty = "n")
}

draw_line <- function(line, colour) {
  line <- line[order(line$x), ]
  if (!is.null(line$lower)) {
    shade <- grDevices::adjustcolor(colour, 0.15)
    graphics::polygon(c(line$x, rev(line$x)), c(line$lower, rev(line$upper)), col = shade, border = NA)
    if (nrow(line) == 1) graphics::segments(line$x, line$lower, y1 = line$upper, col = colour)
  }
  graphics::lines(line$x, line$y, type = if (nrow(line) < 30) "o" else "l", pch = 16, col = colour, lwd = 2)
}

#' Plot a study or a result with ggplot2
#'
#' A result has the plots of [plot.ace_study()], except the paper's `"outcome_surfaces"` and `"treated_points"`. A study
#' has `"estimates"`, `"unit_effects"` and, for a bandit, `"arm_intervals"`.
#'
#' @param object A study, or any rows of what a simulation, a plan or a regression check gave.
#' @param which The plot's name.
#' @param ... For a study, arguments of [ace_estimates()], [ace_unit_effects()] or [ace_arm_beliefs()].
#' @return A ggplot. Its data have `x`, `y`, `group` and, for a band or an interval, `lower` and `upper`.
#' @examplesIf requireNamespace("ggplot2", quietly = TRUE)
#' found <- ace_simulate("gaussian:0,1", "bandit", replications = 20, jobs = 1)
#' ggplot2::autoplot(found) + ggplot2::theme_minimal()
#' @exportS3Method ggplot2::autoplot
autoplot.ace_result <- function(object, which = NULL, ...) { # nolint: object_name_linter. A method of ggplot2's.
  chkDots(...)
  as_ggplot(chart_of(object, which))
}

#' @rdname autoplot.ace_result
#' @exportS3Method ggplot2::autoplot
autoplot.ace_study <- function(object, which = NULL, ...) { # nolint: object_name_linter. A method of ggplot2's.
  as_ggplot(chart_of(object, which, ...))
}

as_ggplot <- function(chart) {
  mapping <- function(...) do.call(ggplot2::aes, lapply(c(...), as.name))
  data <- chart$data
  layers <- switch(chart$kind,
    lines = line_layers(data, mapping),
    intervals = ggplot2::geom_pointrange(mapping(xmin = "lower", xmax = "upper"), na.rm = TRUE),
    boxes = ggplot2::geom_boxplot()
  )
  sideways <- chart$kind != "lines"
  ggplot2::ggplot(data, mapping(x = "x", y = "y", colour = if (any(data$group != "")) "group")) +
    list(
      if (length(chart$mark) && sideways) ggplot2::geom_vline(xintercept = chart$mark, linetype = 3),
      if (length(chart$mark) && !sideways) ggplot2::geom_hline(yintercept = chart$mark, linetype = 3),
      layers, if (sideways) ggplot2::scale_y_discrete(limits = rev),
      ggplot2::labs(x = chart$xlab, y = chart$ylab, colour = NULL)
    )
}

# A group of one point has a bar in place of a line and a band.
line_layers <- function(data, mapping) {
  points <- tabulate(data$group)[data$group]
  joined <- data[points > 1, ]
  band <- mapping(ymin = "lower", ymax = "upper", fill = "group")
  banded <- !is.null(data$lower)
  list(
    if (banded) ggplot2::geom_ribbon(band, joined, alpha = 0.15, colour = NA, show.legend = FALSE, na.rm = TRUE),
    if (banded) ggplot2::geom_linerange(mapping(ymin = "lower", ymax = "upper"), data[points == 1, ], na.rm = TRUE),
    ggplot2::geom_line(data = joined), ggplot2::geom_point(data = data[points < 30, ])
  )
}
