# Builds the package's archive, and checks it. Run from the checkout.
root <- getwd()
dir.create(work <- file.path(root, "build", "r"), recursive = TRUE, showWarnings = FALSE)
setwd(work)
unlink(list.files(), recursive = TRUE)

# With no repositories the check stays off the network. With bytecode kept, each Python after the first starts sooner.
writeLines("options(repos = character())", "profile.R")
Sys.setenv(R_PROFILE_USER = file.path(work, "profile.R"), PYTHONDONTWRITEBYTECODE = "")
Sys.setenv(`_R_CHECK_CRAN_INCOMING_REMOTE_` = "false", `_R_CHECK_SYSTEM_CLOCK_` = "false")

r_cmd <- function(...) if (tools::Rcmd(c(...)) != 0) quit(status = 1)

r_cmd("build", shQuote(file.path(root, "r_package")))
r_cmd("check", "--as-cran", "--no-manual", list.files(pattern = "[.]tar[.]gz$"))
writeLines(utils::tail(grep("^\\[ FAIL", readLines("acecausal.Rcheck/tests/testthat.Rout"), value = TRUE), 1))
if (any(grepl("^Status:.*WARNING", readLines("acecausal.Rcheck/00check.log")))) stop("R CMD check gave a warning.")
