# Installs the package from a clone whose symbolic links are plain files, as on Windows. With that copy, and the clone
# removed, it lints the package and runs the R code of the manual. Run from the checkout.
root <- getwd()
setwd(tempdir())
dir.create("clone")
dir.create("library")
parts <- file.path(root, c("ace_py", "pyproject.toml", "r_package", "r_reference"))
stopifnot(file.copy(parts, "clone", recursive = TRUE))
for (name in list.files(file.path(root, "r_package/inst/python"))) {
  target <- Sys.readlink(file.path(root, "r_package/inst/python", name))
  if (nzchar(target)) {
    unlink(link <- file.path("clone/r_package/inst/python", name), recursive = TRUE)
    cat(target, file = link)
  }
}
stopifnot(tools::Rcmd("INSTALL --no-docs -l library clone/r_package") == 0)
unlink("clone", recursive = TRUE)
.libPaths(c("library", .libPaths()))

lints <- Filter(length, lapply(file.path(root, "r_package", c("R", "tests", "tools")), lintr::lint_dir))
if (length(lints)) {
  print(lints)
  quit(status = 1)
}

for (name in c("reference/r.md", "guide/check.md")) {
  page <- readLines(file.path(root, "docs", name))
  fences <- startsWith(page, "```")
  code <- page[!fences & c("", page[fences])[cumsum(fences) + 1] == "```r"]
  stopifnot(length(code) > 0)
  invisible(utils::capture.output(source(exprs = parse(text = code), local = new.env(), print.eval = TRUE)))
}
