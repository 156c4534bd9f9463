# The Python package, its requirements and the R reference live at the top of the repository, and inst/python links to
# them. Where git cannot make links, as on Windows, each is a plain file that holds its target's path.
follow_links <- function(source, installed) {
  for (name in c("ace_py", "project.toml", "r_reference")) {
    link <- file.path(source, name)
    target <- if (utils::file_test("-f", link)) readLines(link, 1, warn = FALSE) else ""
    if (!startsWith(target, "../")) next
    target <- file.path(source, target)
    if (!file.exists(target)) {
      stop(
        "acecausal was copied out of a checkout that has no symbolic links, so it lacks ", name, ". ",
        "Run `R CMD INSTALL r_package` in the checkout, or give remotes the argument `build = FALSE`.",
        call. = FALSE
      )
    }
    unlink(file.path(installed, name))
    folder <- dir.exists(target)
    stopifnot(file.copy(target, if (folder) installed else file.path(installed, name), recursive = folder))
  }
}

# R runs this line as it installs the package: in the source folder, and after it has copied inst/.
if (nzchar(Sys.getenv("R_PACKAGE_DIR"))) follow_links("inst/python", file.path(Sys.getenv("R_PACKAGE_DIR"), "python"))
