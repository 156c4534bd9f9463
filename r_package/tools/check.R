# Builds the package, checks it, lints it, and runs the R code of docs/r.md. Run from the checkout.
root <- getwd()
dir.create(work <- file.path(root, "build", "r"), recursive = TRUE, showWarnings = FALSE)
setwd(work)
unlink(list.files(), recursive = TRUE)

# With no repositories the check stays off the network. With bytecode kept, each Python after the first starts sooner.
writeLines("options(repos = character())", "profile.R")
Sys.setenv(R_PROFILE_USER = file.path(work, "profile.R"), PYTHONDONTWRITEBYTECODE = "")

r_cmd <- function(...) if (tools::Rcmd(c(...)) != 0) quit(status = 1)

r_cmd("build", shQuote(file.path(root, "r_package")))
r_cmd("check", "--no-manual", list.files(pattern = "[.]tar[.]gz$"))
writeLines(utils::tail(grep("^\\[ FAIL", readLines("acecausal.Rcheck/tests/testthat.Rout"), value = TRUE), 1))
if (any(grepl("^Status:.*WARNING", readLines("acecausal.Rcheck/00check.log")))) stop("R CMD check gave a warning.")

# lintr looks up the package's own functions in the copy that the check installed.
.libPaths(c(file.path(work, "acecausal.Rcheck"), .libPaths()))
lints <- lintr::lint_dir(file.path(root, "r_package"))
if (length(lints)) {
  print(lints)
  quit(status = 1)
}

page <- readLines(file.path(root, "docs", "r.md"))
fences <- startsWith(page, "```")
code <- page[!fences & c("", page[fences])[cumsum(fences) + 1] == "```r"]
stopifnot(length(code) > 0)
invisible(utils::capture.output(source(exprs = parse(text = code), local = new.env(), print.eval = TRUE)))
