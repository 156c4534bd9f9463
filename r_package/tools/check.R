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

# The check installed from the archive. The manual runs on a copy from a clone, where lintr also looks up functions.
source(file.path(root, "r_package", "tools", "install.R"))
.libPaths(c(install_without_links(root, work), .libPaths()))
lints <- Filter(length, lapply(file.path(root, "r_package", c("R", "tests", "tools")), lintr::lint_dir))
if (length(lints)) {
  print(lints)
  quit(status = 1)
}

page <- readLines(file.path(root, "docs", "r.md"))
fences <- startsWith(page, "```")
code <- page[!fences & c("", page[fences])[cumsum(fences) + 1] == "```r"]
stopifnot(length(code) > 0)
invisible(utils::capture.output(source(exprs = parse(text = code), local = new.env(), print.eval = TRUE)))
